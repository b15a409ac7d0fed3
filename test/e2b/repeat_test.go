package e2b_test

import (
	"net/http"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func TestARequestThatIsRepeatedOrRefusedLosesNothing(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{Isolation: harness.Namespace, Config: `sandboxes.max_lifetime = "1h"`})
	s.ImportSystem(t, harness.BusyBox)
	send := func(want int, path string, body harness.J, headers ...string) harness.Reply {
		t.Helper()
		r := s.Do(t, http.MethodPost, "/e2b"+path, body, headers...)
		if r.Status != want {
			t.Fatalf("POST %s: %d %s, want %d", path, r.Status, r.Body, want)
		}
		return r
	}
	create := func() string {
		return send(201, "/sandboxes", harness.J{"templateID": harness.BusyBox}, "Idempotency-Key", "once").Text("sandboxID")
	}

	id := create()
	send(204, "/sandboxes/"+id+"/pause", harness.J{})
	if again := create(); again != id {
		t.Errorf("the repeated create gave %s, and the first %s", again, id)
	}
	send(403, "/sandboxes/"+id+"/connect", harness.J{"memory": false, "timeout": 7200})
	s.Get(t, "/v1/sandboxes/"+id).OK(harness.J{"status": "paused"})
}
