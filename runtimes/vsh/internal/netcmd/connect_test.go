package netcmd_test

import (
	"context"
	"net"
	"net/http"
	"strings"
	"testing"
)

func TestConnectTimeoutHoldsWithAGivenTransport(t *testing.T) {
	o := allow("", "http://slow.test")
	o.Transport = &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
		<-t.Context().Done()
		return nil, net.ErrClosed
	}}
	if r := run(t, o, "curl --connect-timeout 0.05 http://slow.test"); r.Code != 28 {
		t.Errorf("got %d %q", r.Code, r.Stderr)
	}
}

func TestURLGlobsAreRefused(t *testing.T) {
	for args, sent := range map[string]int{"http://all.test/[1-3]": 0, "http://all.test/{a,b}": 0, "-g http://all.test/{a,b}": 1, "http://all.test/?a[]=1": 1} {
		rec, o := &recorder{}, allow("", "http://all.test")
		o.Transport = rec
		if r := run(t, o, "curl "+args); len(rec.urls) != sent || strings.Contains(r.Stderr, "glob") != (sent == 0) {
			t.Errorf("curl %s sent %q: %s", args, rec.urls, r.Stderr)
		}
	}
}
