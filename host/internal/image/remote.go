package image

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/sandhost/sandhost/host/config"
)

// Remote is how a command of the operator's reaches a registry: with the logins and the
// rule for plain HTTP that pulls have, but at any address, as the operator has chosen it.
type Remote struct {
	Reference name.Reference
	Options   []remote.Option
	// Login says where the login is from, or why there is none.
	Login string
}

// NewRemote prepares requests about a name, which end with ctx.
func NewRemote(ctx context.Context, cfg *config.Config, text string) (*Remote, error) {
	ref, err := parseReference(text)
	if err != nil {
		return nil, fmt.Errorf(`%.300q is not a name in a registry, such as "registry.example.com/team/name:1.0"; a name has no scheme, and is in lower case but for its tag`, text)
	}
	base := remote.DefaultTransport.(*http.Transport).Clone()
	base.ResponseHeaderTimeout = time.Duration(cfg.Images.StallTime)
	transport := tlsOnly{base, (&guardedTransport{plainHTTP: cfg.Images.PlainHTTP}).allowsPlain}
	if slices.ContainsFunc(withUsualPorts(ref.Context().RegistryStr()), transport.allowsPlain) {
		if ref, err = parseReference(text, name.Insecure); err != nil {
			return nil, err
		}
	}
	found := findLogin(ctx, cfg, ref.Context())
	return &Remote{
		Reference: ref.Reference, Login: found.explanation,
		Options: []remote.Option{remote.WithContext(ctx), remote.WithTransport(transport), remote.WithAuth(found.authenticator), remote.WithUserAgent("sandhost")},
	}, nil
}

// tlsOnly refuses the plain HTTP that the library would fall back on at any private address.
type tlsOnly struct {
	next        http.RoundTripper
	allowsPlain func(address string) bool
}

func (t tlsOnly) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Scheme != "https" && !t.allowsPlain(net.JoinHostPort(r.URL.Hostname(), cmp.Or(r.URL.Port(), "80"))) {
		return nil, errPlainHTTP(r.URL.Host)
	}
	return t.next.RoundTrip(r)
}
