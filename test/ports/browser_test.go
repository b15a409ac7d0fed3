//go:build deploy

package ports_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

// Below ports.localhost all pages are of one site, as they are below a real domain.
func TestInChromium(t *testing.T) {
	plain := start(t, harness.Options{Isolation: harness.Namespace, Config: appService(3000, "")})
	port := harness.FreePort(t)
	oneSite := box{Server: harness.Start(t, harness.Options{
		Isolation: harness.Namespace, Config: appService(3000, "") + fmt.Sprintf("[ports]\nlisten = \"127.0.0.1:%d\"\npublic_url = \"http://*.ports.localhost:%[1]d\"", port),
	})}
	var servers []J
	for _, s := range []box{plain, oneSite} {
		link := func() string { return s.create(t, J{}).service(t, "app").Text("data.url") }
		servers = append(servers, J{"api": s.URL, "a": link(), "b": link()})
	}
	text, _ := json.Marshal(servers)
	harness.Browse(t, "ports.js", "SERVERS="+string(text))
}
