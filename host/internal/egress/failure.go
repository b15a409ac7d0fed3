package egress

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// A failure is an error whose text a sandbox may see.
type failure struct {
	status int
	text   string
	// reason and setting are those of a [Refusal]. With no reason it is not recorded.
	reason, setting string
}

func (e *failure) Error() string { return e.text }

func failed(status int, format string, args ...any) *failure {
	return &failure{status: status, text: fmt.Sprintf(format, args...)}
}

// refuse returns a refusal that no setting would lift.
func refuse(format string, args ...any) error { return refusal(reasonOther, "", format, args...) }

func badRequest(format string, args ...any) error {
	return failed(http.StatusBadRequest, format, args...)
}

// printable bounds a text, and keeps it to one line of ASCII.
func printable(text string) string {
	text = strings.Map(func(c rune) rune {
		if c < ' ' || c > '~' {
			return '?'
		}
		return c
	}, text)
	return text[:min(len(text), 1000)]
}

// report explains an error of the flow, and records it unless the client has given up.
func (f *flow) report(err error) error {
	if errors.Is(err, context.Canceled) {
		return f.explain(err)
	}
	return f.gate.note(f.route.target, f.explain(err))
}

// explain turns an error of the flow into a failure.
func (f *flow) explain(err error) error {
	for _, each := range []error{context.Cause(f.ctx), err} {
		if known, ok := errors.AsType[*failure](each); ok {
			return known
		}
	}
	text := err.Error()
	if f.route.target.port != 0 {
		text = fmt.Sprintf("cannot reach %s: %s", f.route.target, text)
	}
	// An error may quote what a server sent back, and that may be what it was sent.
	var hidden []string
	for _, secret := range f.route.secrets {
		hidden = append(append(hidden, secret.Value), strings.Fields(secret.Value)...)
	}
	if upstream := f.route.upstream; upstream != nil && upstream.User != nil {
		hidden = append(hidden, basicCredentials(upstream.User))
	}
	for _, value := range hidden {
		quoted := strconv.Quote(value)
		text = strings.NewReplacer(value, "[secret]", quoted[1:len(quoted)-1], "[secret]").Replace(text)
	}
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
		return &failure{status: http.StatusGatewayTimeout, text: text, reason: reasonUnreachable}
	}
	return &failure{status: http.StatusBadGateway, text: text, reason: reasonUnreachable}
}

// response tells a client of err. The status line has the whole text, since a
// client that asked for a tunnel shows nothing else.
func (g *Gate) response(r *http.Request, err error) *http.Response {
	status := http.StatusBadGateway
	if known, ok := errors.AsType[*failure](err); ok {
		status = known.status
	}
	text := "Sandhost: " + printable(err.Error())
	// At debug level, since a sandbox can cause any number of these.
	g.proxy.log.Debug("egress failed", "sandbox", g.id, "status", status, "reason", text)
	header := http.Header{"Content-Type": {"text/plain; charset=utf-8"}, "X-Content-Type-Options": {"nosniff"}}
	if status == http.StatusTooManyRequests {
		header.Set("Retry-After", "1")
	}
	return &http.Response{
		Status: strconv.Itoa(status) + " " + text, StatusCode: status,
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header:        header,
		Body:          io.NopCloser(strings.NewReader(text + "\n")),
		ContentLength: int64(len(text) + 1),
		Close:         true,
		Request:       r,
	}
}

func (g *Gate) failedTrip(r *http.Request, err error) (*http.Response, error) {
	if known, ok := errors.AsType[*failure](err); ok && known.status == http.StatusForbidden {
		return g.response(r, err), nil
	}
	if r.Context().Err() != nil {
		return nil, r.Context().Err()
	}
	return nil, err
}

// fail takes over the connection, because net/http cannot write a reason text
// of its caller's.
func (g *Gate) fail(w http.ResponseWriter, r *http.Request, cause error) {
	response := g.response(r, cause)
	defer response.Body.Close()
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if errors.Is(err, http.ErrNotSupported) {
		_, text, _ := strings.Cut(response.Status, " ")
		http.Error(w, text, response.StatusCode)
	}
	if err != nil {
		return
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(2 * time.Second))
	if response.Write(buffered) != nil || buffered.Flush() != nil {
		return
	}
	// To close with a body unread resets the connection, which can lose the reply.
	if r.ContentLength != 0 {
		_ = closeWrite(conn)
		_, _ = io.Copy(io.Discard, conn)
	}
}
