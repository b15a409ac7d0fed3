package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"strconv"
	"sync"

	"github.com/sandhost/sandhost/host/internal/fleet"
	"github.com/sandhost/sandhost/host/internal/httpapi"
	"github.com/sandhost/sandhost/host/internal/principal"
)

// Admit returns the handler of the listener that clients and replicas reach. It
// lets the requests of clients be forwarded, and takes those of replicas at their
// word. Ports answers those that they have forwarded for a sandbox's port.
func (c *Cluster) Admit(next, ports http.Handler) http.Handler {
	if c.self < 0 {
		return next
	}
	self := strconv.Itoa(c.self)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set(replicaHeader, self)
		if r.Header.Get(noteHeader) == "" {
			next.ServeHTTP(w, r.WithContext(httpapi.WithReplicas(r.Context(), c)))
			return
		}
		said, err := c.notary.check(r, c.self)
		if err != nil {
			w.Header().Set(refusedHeader, err.Error())
			httpapi.Fail(w, r, httpapi.Failure(http.StatusForbidden, "%v", err))
			return
		}
		r = r.WithContext(context.WithValue(r.Context(), arrivedKey{}, true))
		switch r.Header.Del(noteHeader); said.Purpose {
		case forAPI:
			next.ServeHTTP(w, r.WithContext(httpapi.Vouched(r.Context(), said.Caller)))
		case forPort:
			r.RemoteAddr = said.Caller.Address
			ports.ServeHTTP(w, r)
		case forQuestion:
			err = c.answer(w, r, said.From)
		default:
			err = fmt.Errorf("this replica does not know the purpose %.40q", said.Purpose)
		}
		if err != nil {
			httpapi.Fail(w, r, httpapi.Failure(http.StatusBadRequest, "%v", err))
		}
	})
}

// arrivedKey marks a request that has made its one hop.
type arrivedKey struct{}

// RelayPort returns what has a request for a sandbox's port answered by the replica with
// that sandbox, which alone can check its URL. It returns nil if that is this one, or none.
func (c *Cluster) RelayPort(r *http.Request, id string) (func(http.ResponseWriter) error, error) {
	if c.self < 0 || r.Context().Value(arrivedKey{}) != nil || !fleet.IsID(id) {
		return nil, nil
	}
	ref := fleet.Ref{Kind: fleet.SandboxKind, Name: id}
	owner, err := c.locate(r.Context(), ref)
	if owner == nil {
		return nil, err
	}
	return func(w http.ResponseWriter) error {
		_, err := c.relay(w, r.WithContext(principal.NewContext(r.Context(), principal.Principal{Address: r.RemoteAddr})), owner, ref, forPort)
		return err
	}, nil
}

// relay forwards a request that is about ref, and its reply. After an error
// nothing has been written, and sent says whether the replica may have acted.
func (c *Cluster) relay(w http.ResponseWriter, r *http.Request, p *peer, ref fleet.Ref, why purpose) (sent bool, err error) {
	c.relayed.Add(1)
	defer c.relayed.Add(-1)
	ctx, release, err := p.bind(r.Context())
	if err != nil {
		return false, p.lost(ref, err)
	}
	defer release()
	duplex := why == forPort && httpapi.AllowDuplex(w, r)
	var failure error
	proxy := httputil.ReverseProxy{
		Transport: c.transport, BufferPool: &c.buffers, ErrorLog: slog.NewLogLogger(c.log.Handler(), slog.LevelDebug),
		Rewrite: func(r *httputil.ProxyRequest) { c.address(r, p, why) },
		ModifyResponse: func(response *http.Response) error {
			if err := refusal(response); err != nil {
				return err
			}
			clear(w.Header()) // the owner has set them all again
			// Where the owner has not waited for the body, this server must not either.
			if duplex || why == forPort && response.Close {
				response.Header.Set("Connection", "close")
			}
			return nil
		},
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, err error) { failure = err },
	}
	if why == forPort {
		proxy.FlushInterval = -1 // a program may stream a reply whose length it has given
	}
	proxy.ServeHTTP(w, r.WithContext(ctx))
	if failure == nil || r.Context().Err() != nil {
		return true, r.Context().Err()
	}
	op, _ := errors.AsType[*net.OpError](failure)
	if _, refused := errors.AsType[refusedError](failure); refused || op != nil && op.Op == "dial" {
		return false, p.lost(ref, reason(ctx, failure))
	}
	return true, unavailable("%v; the request may have been carried out", p.lost(ref, reason(ctx, failure)))
}

// address makes a request one for a replica. Its Host stays, and so do the
// headers of the client's own proxy, which only ever shape what that client is told.
func (c *Cluster) address(r *httputil.ProxyRequest, p *peer, why purpose) {
	in, out := r.In, r.Out
	out.URL.Scheme, out.URL.Host, out.URL.RawQuery = p.url.Scheme, p.url.Host, in.URL.RawQuery
	for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
		if values := in.Header[name]; values != nil {
			out.Header[name] = values
		}
	}
	if in.TLS != nil {
		out.Header.Set("X-Forwarded-Proto", "https")
	}
	if out.Host == "" {
		out.Host = p.url.Host
	}
	if why == forAPI && httpapi.BasicUser(in) == "" {
		out.Header.Del("Authorization") // the note stands in for it
	}
	out.Header.Del("Expect") // this server answers that
	c.notary.sign(out, note{From: c.self, To: p.number, Purpose: why, Caller: principal.FromContext(in.Context())})
}

// buffers implements [httputil.BufferPool].
type buffers struct{ pool sync.Pool }

type buffer = [32 << 10]byte

func (b *buffers) Get() []byte {
	if kept, ok := b.pool.Get().(*buffer); ok {
		return kept[:]
	}
	return new(buffer)[:]
}

func (b *buffers) Put(used []byte) { b.pool.Put((*buffer)(used)) }
