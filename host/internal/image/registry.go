package image

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/egress"
)

// registry is the repository of one pull, as a [source].
type registry struct {
	ref    reference
	login  login
	gate   *egress.Gate
	puller *remote.Puller
}

// connect prepares the pull of a name. The caller closes the result.
func (s *Store) connect(ctx context.Context, ref reference) (_ *registry, err error) {
	cfg, host := s.config.Load(), ref.Context().RegistryStr()
	policy := egress.Policy{Mode: egress.Public, Private: slices.Clone(cfg.Images.Private)}
	if s.opts.Team == "" && namedByOperator(cfg, ref) {
		for _, entry := range withUsualPorts(host) {
			if (egress.Policy{Mode: egress.Public, Private: []string{entry}}).Check() == nil {
				policy.Private = append(policy.Private, entry)
			}
		}
	}
	r := &registry{ref: ref, login: teamLogin}
	if s.opts.Team == "" {
		r.login = findLogin(ctx, cfg, ref.Context())
		r.login.explanation += fmt.Sprintf(`; run "docker login %s" as the server's user`, loginHost(ref))
	}
	r.gate = s.opts.Proxy.Gate("images", func() egress.Policy { return policy }, func(key string) string { return "images." + key + " in sandbox.toml" })
	guard := &guardedTransport{gate: r.gate, registry: host, plainHTTP: cfg.Images.PlainHTTP, stallTime: time.Duration(cfg.Images.StallTime)}
	if slices.ContainsFunc(withUsualPorts(host), guard.allowsPlain) {
		if r.ref, err = parseReference(ref.text, name.Insecure); err != nil {
			return nil, err
		}
	}
	r.puller, err = remote.NewPuller(remote.WithTransport(guard), remote.WithAuth(r.login.authenticator), remote.WithUserAgent("sandhost"))
	return r, err
}

func (r *registry) close() { r.gate.Close() }

// namedByOperator reports whether sandbox.toml has this very image, whose registry then needs no entry in images.private.
func namedByOperator(cfg *config.Config, ref reference) bool {
	names := []string{cfg.Sandbox.Image}
	for _, t := range cfg.Templates {
		names = append(names, t.Image)
	}
	return slices.ContainsFunc(names, func(text string) bool {
		named, err := parseReference(text)
		return err == nil && named.text == ref.text
	})
}

// withUsualPorts returns a registry's host with its port, or with each port that it could mean.
func withUsualPorts(host string) []string {
	if strings.LastIndex(host, ":") > strings.LastIndex(host, "]") {
		return []string{host}
	}
	return []string{host + ":443", host + ":80"}
}

// top returns the manifest or index that the name stands for. The library checks it against a digest in the name.
func (r *registry) top(ctx context.Context) (text []byte, digest string, err error) {
	found, err := r.puller.Get(ctx, r.ref.Reference)
	if err != nil {
		return nil, "", r.explain(ctx, err, "this image")
	}
	return found.Manifest, found.Digest.String(), nil
}

func (r *registry) manifest(ctx context.Context, d v1.Descriptor) ([]byte, error) {
	found, err := r.puller.Get(ctx, r.ref.Context().Digest(d.Digest.String()))
	if err != nil {
		return nil, r.explain(ctx, err, "the manifest "+d.Digest.String())
	}
	return found.Manifest, nil
}

func (r *registry) blob(ctx context.Context, d v1.Descriptor) (io.ReadCloser, error) {
	explain := func(err error) error { return r.explain(ctx, err, "the blob "+d.Digest.String()) }
	found, err := r.puller.Layer(context.WithValue(ctx, blobKey{}, true), r.ref.Context().Digest(d.Digest.String()))
	if err != nil {
		return nil, explain(err)
	}
	body, err := found.Compressed()
	if err != nil {
		return nil, explain(err)
	}
	return readCloser{explainingReader{body, explain}, body}, nil
}

type explainingReader struct {
	io.Reader
	explain func(error) error
}

func (r explainingReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != nil && err != io.EOF { //nolint:errorlint // only the bare one is the end
		err = r.explain(err)
	}
	return n, err
}

// loginHost returns a registry's host as people write it.
func loginHost(ref reference) string {
	if host := ref.Context().RegistryStr(); host != name.DefaultRegistry {
		return host
	}
	return "docker.io"
}

// explain words the failure to get something from the registry.
func (r *registry) explain(ctx context.Context, err error, what string) error {
	host := loginHost(r.ref)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	} else if known, ok := errors.AsType[*Error](err); ok {
		return known
	}
	answer, ok := errors.AsType[*transport.Error](err)
	if !ok {
		return failure(http.StatusBadGateway, abi.CodeUnavailable, "getting %s from %s: %.500v", what, host, err)
	}
	said := http.StatusText(answer.StatusCode)
	if len(answer.Errors) > 0 {
		said = answer.Errors[0].Message
	}
	switch answer.StatusCode {
	case http.StatusNotFound:
		return failure(http.StatusNotFound, abi.CodeNotFound, "%s does not have %s (%.200q)", host, what, said)
	case http.StatusUnauthorized, http.StatusForbidden:
		// The status 401 would tell the client that its token for this server is wrong.
		return failure(http.StatusForbidden, abi.CodeDenied, "%s refuses access (%.200q): the image does not exist, or needs a login. %s", host, said, r.login.explanation)
	case http.StatusTooManyRequests:
		return failure(http.StatusTooManyRequests, abi.CodeLimit, "%s limits the rate of pulls (%.200q); try later, or log in", host, said)
	}
	return failure(http.StatusBadGateway, abi.CodeUnavailable, "%s answered %d for %s (%.200q)", host, answer.StatusCode, what, said)
}
