package httpapi

import (
	"bufio"
	"context"
	"errors"
	"io"
	"maps"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/sandhost/sandhost/host/internal/principal"
)

// recheckEvery is how often open requests are checked for a revoked link, or a key that another replica has revoked.
const recheckEvery = 250 * time.Millisecond

// openRequests are those in flight whose callers are [revocable], or have come by a [Link].
type openRequests struct {
	mu      sync.Mutex
	callers map[*revocableWriter]principal.Principal
	// watched says that [Guard.watchOpen] is running.
	watched bool
}

// serveRevocably passes the request on, and ends it if its credential is revoked meanwhile.
// The credential is link, or the caller's key if link is nil.
func (g *Guard) serveRevocably(x *exchange, caller principal.Principal, link *Link, next http.Handler) error {
	ctx, cancel := context.WithCancel(x.r.Context())
	defer cancel()
	plain := x.w
	w := &revocableWriter{ResponseWriter: plain, cancel: cancel, link: link}
	x.w, x.r = w, x.r.WithContext(ctx)
	if x.r.Body != http.NoBody {
		x.r.Body = revocableBody{x.r.Body, w}
	}

	g.open.mu.Lock()
	if g.open.callers == nil {
		g.open.callers = map[*revocableWriter]principal.Principal{}
	}
	g.open.callers[w] = caller
	if !g.open.watched {
		g.open.watched = true
		go g.watchOpen()
	}
	g.open.mu.Unlock()
	defer func() {
		g.open.mu.Lock()
		defer g.open.mu.Unlock()
		delete(g.open.callers, w)
	}()

	err := x.pass(next)
	x.w = plain
	begun, cause := w.state()
	switch {
	case cause == nil:
		return err
	case begun:
		w.breakOff() // again, as the end of a stream sets a new deadline
		return cause
	}
	x.status = 0 // nothing of the reply has been sent
	for _, name := range []string{"Content-Encoding", "Content-Disposition", "Content-Range", "ETag"} {
		plain.Header().Del(name)
	}
	plain.Header().Set("Connection", "close")
	return Failure(http.StatusUnauthorized, "%w", cause)
}

// watchOpen runs for as long as there are open requests.
func (g *Guard) watchOpen() {
	for watched := true; watched; {
		time.Sleep(recheckEvery)
		g.CutOffRevoked()
		g.open.mu.Lock()
		watched = len(g.open.callers) > 0
		g.open.watched = watched
		g.open.mu.Unlock()
	}
}

// CutOffRevoked ends the open requests, streams and WebSockets of callers whose key, team or link is gone.
// While the keys cannot be read, they stay open.
func (g *Guard) CutOffRevoked() {
	g.open.mu.Lock()
	callers := maps.Clone(g.open.callers)
	g.open.mu.Unlock()
	// Asking about a revoked key reads the keys anew, so each credential is asked about once.
	type credential struct{ team, keyID string }
	verdicts := map[credential]error{}
	for w, caller := range callers {
		held := credential{caller.Team(), caller.KeyID}
		cause, known := verdicts[held]
		switch {
		case w.link != nil:
			cause = g.recheckLink(w.link)
		case !known:
			cause = g.recheck(caller)
			verdicts[held] = cause
		}
		if cause == nil || errors.Is(cause, errKeysUnread) {
			continue
		}
		g.open.mu.Lock()
		if _, open := g.open.callers[w]; open { // otherwise its connection may have another request by now
			w.revoke(cause)
		}
		g.open.mu.Unlock()
	}
}

// revocableWriter is a reply that passes nothing on once it is revoked.
type revocableWriter struct {
	http.ResponseWriter
	cancel context.CancelFunc
	// link is nil unless the request was admitted by one.
	link *Link

	mu       sync.Mutex
	cause    error
	begun    bool
	hijacked net.Conn
}

func (w *revocableWriter) revoke(cause error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.cause = cause
	w.cancel()
	if w.hijacked != nil {
		_ = w.hijacked.SetDeadline(time.Unix(1, 0)) // it fails only if the connection has gone
		go w.hijacked.Close()                       // which with TLS can wait for the client
		return
	}
	_ = http.NewResponseController(w.ResponseWriter).SetReadDeadline(time.Unix(1, 0)) // as above
	if w.begun {
		w.breakOff()
	}
}

// breakOff fails a write in progress, and the one that would end the body as if it were whole.
func (w *revocableWriter) breakOff() {
	_ = http.NewResponseController(w.ResponseWriter).SetWriteDeadline(time.Unix(1, 0)) // it fails only if the connection has gone
}

func (w *revocableWriter) state() (begun bool, cause error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.begun, w.cause
}

// begin must come before each write, and fails once the reply is revoked.
func (w *revocableWriter) begin() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.begun = w.begun || w.cause == nil
	return w.cause
}

func (w *revocableWriter) WriteHeader(status int) {
	if w.begin() == nil {
		w.ResponseWriter.WriteHeader(status)
	}
}

func (w *revocableWriter) Write(p []byte) (int, error) {
	if err := w.begin(); err != nil {
		return 0, err
	}
	return w.ResponseWriter.Write(p)
}

// ReadFrom keeps sendfile for downloads, which [fileWriter] sends in short steps.
func (w *revocableWriter) ReadFrom(r io.Reader) (int64, error) {
	if err := w.begin(); err != nil {
		return 0, err
	}
	return io.Copy(w.ResponseWriter, r)
}

func (w *revocableWriter) FlushError() error {
	if err := w.begin(); err != nil {
		return err
	}
	return http.NewResponseController(w.ResponseWriter).Flush()
}

func (w *revocableWriter) Hijack() (conn net.Conn, buffered *bufio.ReadWriter, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.cause != nil {
		return nil, nil, w.cause
	}
	if conn, buffered, err = http.NewResponseController(w.ResponseWriter).Hijack(); err == nil {
		w.hijacked, w.begun = conn, true
	}
	return conn, buffered, err
}

func (w *revocableWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// revocableBody is a request's body that cannot be read once the reply is revoked.
type revocableBody struct {
	io.ReadCloser
	reply *revocableWriter
}

func (b revocableBody) Read(p []byte) (int, error) {
	if _, cause := b.reply.state(); cause != nil {
		return 0, cause
	}
	return b.ReadCloser.Read(p)
}
