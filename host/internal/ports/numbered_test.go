package ports

import (
	"errors"
	"net/http/httptest"
	"testing"

	"github.com/sandhost/sandhost/host/internal/fleet"
)

// publicFleet has a sandbox with public ports, whose token is its id.
type publicFleet struct{ *world }

func (publicFleet) SandboxOf(token string) string { return token }

func (publicFleet) PortAccess(string) (*fleet.PortAccess, error) {
	return &fleet.PortAccess{Public: true, TokenHeader: "X-Token"}, nil
}

func TestANameUnderLocalhostIsPublicOnlyOnThisMachine(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		for _, c := range []struct {
			peer, header string
			wildcard     bool
			want         error
		}{
			{"127.0.0.1:1", "X-Other", false, nil},
			{"[::1]:1", "X-Other", false, nil},
			{"192.0.2.1:1", "X-Other", false, errNotLocal},
			{"127.0.0.1:1", "X-Forwarded-For", false, errNotLocal},
			{"127.0.0.1:1", "X-Forwarded-Host", false, errNotLocal},
			{"192.0.2.1:1", "X-Token", false, nil},
			{"192.0.2.1:1", "X-Other", true, nil},
		} {
			r := httptest.NewRequestWithContext(t.Context(), "GET", "http://3000-sb-1.localhost/", nil)
			r.RemoteAddr, w.proxy.subdomains = c.peer, c.wildcard
			r.Header.Set(c.header, "sb-1")
			if err := w.proxy.newVisit(r, Target{Sandbox: "sb-1", Name: "3000", Numbered: true}).admit(publicFleet{w}); !errors.Is(err, c.want) {
				t.Errorf("%+v gives %v", c, err)
			}
		}
	})
}
