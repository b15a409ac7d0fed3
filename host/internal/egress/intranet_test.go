package egress

import "testing"

func TestTheUpstreamProxyGetsNoUnlistedIntranetName(t *testing.T) {
	w := newWorld(t, Policy{Mode: Public, Private: []string{"mirror.internal"}}, "all_proxy=http://me:pw@example.com:3128")
	w.serve("example.com:3128", false, upstreamProxy)
	for _, name := range []string{"wiki", "db.internal", "printer.local"} {
		w.wantGet("http://"+name+"/", "403", "lookup "+name)
	}
	w.wantGet("http://mirror.internal/", "relayed http://mirror.internal/", "lookup mirror.internal, dial example.com:3128")
}
