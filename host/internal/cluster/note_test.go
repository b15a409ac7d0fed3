package cluster

import (
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandhost/sandhost/host/internal/principal"
)

func TestANoteIsGoodForOneRequestToOneReplicaForAWhile(t *testing.T) {
	const address = "http://api.example/sandboxes/a/v1/file/download?path=f"
	caller := principal.Sandbox("a", "token:a")
	caller.Address = "192.0.2.1:1"
	for _, c := range []struct {
		secret, method, address string
		replica                 int
		after                   time.Duration
		refusal                 string
	}{
		{"s", "GET", address, 1, time.Minute, ""},
		{"other", "GET", address, 1, 0, "not signed with this cluster's secret"},
		{"s", "DELETE", address, 1, 0, "changed on its way"},
		{"s", "GET", address + "2", 1, 0, "changed on its way"},
		{"s", "GET", strings.Replace(address, "api", "other", 1), 1, 0, "changed on its way"},
		{"s", "GET", address, 2, 0, "has reached replica 2"},
		{"s", "GET", address, 1, time.Hour, "clocks must agree"},
	} {
		synctest.Test(t, func(t *testing.T) {
			sent, received := httptest.NewRequest("GET", address, nil), httptest.NewRequest(c.method, c.address, nil)
			newNotary("s").sign(sent, note{To: 1, Caller: caller})
			received.Header = sent.Header
			time.Sleep(c.after)
			said, err := newNotary(c.secret).check(received, c.replica)
			if c.refusal == "" && (err != nil || said.Caller != caller) || c.refusal != "" && (err == nil || !strings.Contains(err.Error(), c.refusal)) {
				t.Errorf("%+v: got %+v, %v", c, said, err)
			}
		})
	}
}
