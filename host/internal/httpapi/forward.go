package httpapi

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/sandhost/sandhost/host/internal/broker"
	"github.com/sandhost/sandhost/host/internal/principal"
	"github.com/sandhost/sandhost/host/internal/route"
)

// Replicas is the other servers of a cluster. A request reaches them only if
// its context has them, which that of a sandbox or of another replica never has.
type Replicas interface {
	// Identify asks the replica that issued a credential whose it is. It fails only if that cannot be asked.
	Identify(ctx context.Context, c Credential) (caller principal.Principal, known bool, err error)
	// Route has an admitted request answered where it belongs. It returns false
	// if that is this server, and the request is still to be served. It calls here to try a create on this server.
	Route(w http.ResponseWriter, r *http.Request, about Subject, here http.Handler) (answered bool, err error)
}

// Credential is one that only the server that issued it can check. One field is set.
type Credential struct {
	SandboxToken string     `json:"sandbox_token,omitempty"`
	Ticket       string     `json:"ticket,omitempty"`
	Signature    *Signature `json:"signature,omitempty"`
	Visitor      *Visitor   `json:"visitor,omitempty"`
	Link         *Link      `json:"link,omitempty"`
}

// Subject names the sandbox or snapshot that decides which replica serves a request.
type Subject struct {
	Sandbox, Snapshot string
	// Team is the one for which the operator creates a sandbox.
	Team string
	// Creates says that it makes something that any replica could hold.
	Creates bool
}

type (
	replicasKey struct{}
	vouchedKey  struct{}
)

// WithReplicas lets a client's request be forwarded.
func WithReplicas(ctx context.Context, replicas Replicas) context.Context {
	return context.WithValue(ctx, replicasKey{}, replicas)
}

func replicasOf(ctx context.Context) Replicas {
	replicas, _ := ctx.Value(replicasKey{}).(Replicas)
	return replicas
}

// Vouched marks a request that a replica has admitted and routed already. It is served here or not at all.
func Vouched(ctx context.Context, caller principal.Principal) context.Context {
	return context.WithValue(WithReplicas(ctx, nil), vouchedKey{}, caller)
}

// forward has the replica that holds the request's sandbox answer, if that is another.
// Offered serves on this replica a request that the cluster offers to one replica after another.
func (c *chain) forward(next, offered http.Handler) http.Handler {
	return step(func(x *exchange) error {
		if replicas := replicasOf(x.r.Context()); replicas != nil {
			if answered, err := c.relay(x, replicas, offered); answered {
				return err
			}
		}
		return x.pass(next)
	})
}

// relay reports whether the request has been answered, or has failed, by way of the replicas.
func (c *chain) relay(x *exchange, replicas Replicas, offered http.Handler) (answered bool, err error) {
	r := x.r
	x.memory = c.newCharge(shareOf(principal.FromContext(r.Context()), ""))
	defer x.memory.release()
	about := Subject{Sandbox: x.named}
	// Whatever the holder of a sandbox's token asks for, only that sandbox's replica can judge it.
	if id, confined := principal.FromContext(r.Context()).SandboxID(); confined {
		about.Sandbox = id
	} else if x.named == "" && x.match.Found {
		if about, err = c.subject(&x.client, x.match); err != nil {
			return true, err
		}
	}
	// A sandbox has only its share of this server's connections, wherever it is.
	requests := c.Requests.For(shareOf(principal.FromContext(r.Context()), about.Sandbox))
	if !requests.Take(1) {
		return true, x.crowded()
	}
	defer requests.Give(1)
	here := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		x.memory.release() // the body is about to be charged again
		offered.ServeHTTP(w, r)
	})
	if r.GetBody == nil && r.ContentLength != 0 {
		r = r.WithContext(r.Context())
		r.Body = steadyBody{r.Body, http.NewResponseController(x.w)}
	}
	answered, err = replicas.Route(relayWriter{fileWriter{&x.client}, x.releaseSet}, r, about, here)
	if answered {
		// A stream may have been quiet for longer than its last write was given, and its end is still to be sent.
		_ = http.NewResponseController(x.w).SetWriteDeadline(time.Now().Add(stallTime)) // the write reports a closed connection
	}
	return answered, err
}

// subject reads the fields that a route's manifest names. If that takes the
// body, or the request may have to be repeated, it leaves GetBody set.
func (c *chain) subject(out *client, match route.Match[broker.Endpoint]) (Subject, error) {
	r, endpoint := out.r, match.Value.Route
	inBody := func(field string) bool { return field != "" && match.Params[field] == "" }
	var input any
	if endpoint.HasBody() && endpoint.Body == "" && (endpoint.Creates || inBody(endpoint.SandboxField) || inBody(endpoint.SnapshotField)) {
		body, err := c.readBody(out)
		if err != nil {
			return Subject{}, err
		}
		r.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
		r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
		_ = json.Unmarshal(bytes.TrimPrefix(body, []byte("\ufeff")), &input) // whoever serves it says what is wrong with it
	}
	read := func(field string) string {
		if !inBody(field) {
			return match.Params[field]
		} else if values := r.URL.Query()[field]; len(values) > 0 && endpoint.InQuery(field) {
			return values[len(values)-1]
		}
		value := input
		for key := range strings.SplitSeq(field, ".") {
			object, _ := value.(map[string]any)
			value = object[key]
		}
		text, _ := value.(string)
		return text
	}
	about := Subject{Sandbox: read(endpoint.SandboxField), Snapshot: read(endpoint.SnapshotField), Creates: endpoint.Creates}
	if c.own[endpoint] != nil && principal.FromContext(r.Context()).IsOperator() {
		about.Team = read("team")
	}
	return about, nil
}

// relayWriter takes a reply that may last, for a client that may stall.
type relayWriter struct {
	fileWriter
	// begun is called when the reply begins, or the connection is taken over.
	begun func()
}

func (w relayWriter) WriteHeader(status int) {
	w.begun()
	w.fileWriter.WriteHeader(status)
}

func (w relayWriter) Unwrap() http.ResponseWriter { return w.w }

func (w relayWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	w.begun()
	conn, buffered, err := http.NewResponseController(w.w).Hijack()
	if err != nil {
		return nil, nil, err
	}
	w.status = http.StatusSwitchingProtocols
	return impatientConn{conn}, buffered, nil
}

type impatientConn struct{ net.Conn }

func (c impatientConn) Write(p []byte) (int, error) {
	_ = c.SetWriteDeadline(time.Now().Add(stallTime)) // the write reports a closed connection
	return c.Conn.Write(p)
}
