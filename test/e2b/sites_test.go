package e2b_test

import (
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func TestSites(t *testing.T) {
	t.Parallel()
	s := start(t, harness.Options{Config: "[sandboxes]\nmax_network = { mode = \"none\" }"}).Server

	t.Run("only a signed URL takes /files", func(t *testing.T) {
		wantStatus(t, s.Get(t, "/files?path=a"), 404)
		wantStatus(t, s.Get(t, "/files?path=a&signature=wrong"), 401)
	})
	t.Run("a revoked token is not a missing sandbox", func(t *testing.T) {
		b := createByHand(t, s, harness.J{"templateID": "base"})
		s.Do(t, "DELETE", "/sandboxes/"+b.id+"/v1/ports", nil).OK()
		wantStatus(t, b.health(t, s, b.token), 401).Has("message", "revoked")
		wantStatus(t, s.Do(t, "DELETE", b.path, nil), 204)
		wantStatus(t, b.health(t, s, b.token), 502)
	})
}
