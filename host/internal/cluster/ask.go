package cluster

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"sync"
	"syscall"
	"time"

	"github.com/sandhost/sandhost/host/internal/broker"
	"github.com/sandhost/sandhost/host/internal/fleet"
	"github.com/sandhost/sandhost/host/internal/httpapi"
	"github.com/sandhost/sandhost/host/internal/overview"
	"github.com/sandhost/sandhost/host/internal/principal"
	"github.com/sandhost/sandhost/host/internal/snapshot"
)

// The questions that replicas ask each other. None makes its receiver ask another.
const (
	helloPath     = "/replica/hello"
	findPath      = "/replica/find"
	identifyPath  = "/replica/identify"
	sandboxesPath = "/replica/sandboxes"
	snapshotsPath = "/replica/snapshots"
	demandsPath   = "/replica/demands"
	holdsPath     = "/replica/holds"
	overviewPath  = "/replica/overview"
)

const (
	askTime     = 5 * time.Second
	maxQuestion = 256 << 10
	maxAnswer   = 256 << 20
	// refusedHeader says why a note was refused, which is not an answer for the client.
	refusedHeader = "Sandhost-Peer-Refused"
)

func (c *Cluster) answer(w http.ResponseWriter, r *http.Request, from int) error {
	switch r.URL.Path {
	case helloPath:
		return reply(w, r, func(call hello) hello { return c.answerHello(from, call) })
	case findPath:
		return reply(w, r, func(q search) finding { return c.answerSearch(from, q) })
	case identifyPath:
		return reply(w, r, func(credential httpapi.Credential) *principal.Principal {
			if caller, known := c.guard.Check(credential); known {
				return &caller
			}
			return nil
		})
	case sandboxesPath:
		return reply(w, r, func(struct{}) []fleet.Info { return c.fleet.List() })
	case demandsPath:
		return reply(w, r, c.fleet.Demands)
	case holdsPath:
		return reply(w, r, func(struct{}) []broker.Hold { return c.holds() })
	case overviewPath:
		return reply(w, r, func(q overview.Query) overview.Part { return c.overview.Answer(r.Context(), q) })
	case snapshotsPath:
		return reply(w, r, func(struct{}) []snapshot.Info { return c.fleet.ListSnapshots() })
	}
	return fmt.Errorf("this replica does not know the question %.100s", r.URL.Path)
}

func reply[In, Out any](w http.ResponseWriter, r *http.Request, answer func(In) Out) error {
	control, deadline := http.NewResponseController(w), time.Now().Add(time.Minute)
	_, _ = control.SetReadDeadline(deadline), control.SetWriteDeadline(deadline) // the read or write reports a closed connection
	var question In
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxQuestion)).Decode(&question); err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(answer(question)) // the replica has gone
	return nil
}

// send asks a question, even of a replica that is lost.
func (c *Cluster) send(ctx context.Context, p *peer, path string, question, answer any) error {
	body, err := json.Marshal(question)
	if err != nil {
		return err
	}
	r, err := http.NewRequestWithContext(ctx, http.MethodPost, p.url.JoinPath(path).String(), bytes.NewReader(body))
	if err != nil {
		return err
	}
	r.Header["Idempotency-Key"] = nil // so it is sent again if an idle connection turns out closed
	c.notary.sign(r, note{From: c.self, To: p.number, Purpose: forQuestion})
	response, err := c.transport.RoundTrip(r)
	if err != nil {
		return reason(ctx, err)
	}
	defer response.Body.Close()
	if err := refusal(response); err != nil {
		return err
	} else if response.StatusCode != http.StatusOK {
		return fmt.Errorf("it answers %s; is [cluster] set there?", response.Status)
	}
	if body, err = io.ReadAll(io.LimitReader(response.Body, maxAnswer)); err != nil {
		return reason(ctx, err)
	} else if len(body) == maxAnswer {
		return fmt.Errorf("its answer is over %d bytes", maxAnswer)
	}
	return json.Unmarshal(body, answer)
}

// refusedError is a replica's refusal of our note. It has not acted on the request.
type refusedError string

func (e refusedError) Error() string { return string(e) }

func refusal(response *http.Response) error {
	if why := response.Header.Get(refusedHeader); why != "" && response.StatusCode == http.StatusForbidden {
		return refusedError(why)
	}
	return nil
}

// reason says why a request failed, without the addresses, which clients have no use for.
func reason(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	} else if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		return fmt.Errorf("its name does not resolve: %s", lookup.Err)
	} else if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno
	} else if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Err
	} else if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("it closed the connection")
	}
	return err
}

// result is one replica's answer.
type result[T any] struct {
	peer   *peer
	answer T
	err    error
}

func ask[T any](ctx context.Context, c *Cluster, p *peer, path string, question any) result[T] {
	out := result[T]{peer: p}
	ctx, release, err := p.bind(ctx)
	if out.err = err; err != nil {
		return out
	}
	defer release()
	ctx, cancel := context.WithTimeoutCause(ctx, askTime, fmt.Errorf("it has not answered for %v", askTime))
	defer cancel()
	out.err = c.send(ctx, p, path, question, &out.answer)
	return out
}

// askAll asks replicas side by side, and returns their answers in their order.
func askAll[T any](ctx context.Context, c *Cluster, peers []*peer, path string, question any) []result[T] {
	results := make([]result[T], len(peers))
	var wg sync.WaitGroup
	for i, p := range peers {
		wg.Go(func() { results[i] = ask[T](ctx, c, p, path, question) })
	}
	wg.Wait()
	return results
}

func gather[T any](ctx context.Context, c *Cluster, path string) (all []T, missed []fleet.Unreachable) {
	for _, r := range askAll[[]T](ctx, c, c.others(), path, struct{}{}) {
		if r.err != nil {
			missed = append(missed, fleet.Unreachable{Replica: r.peer.number, Error: r.err.Error()})
		} else {
			all = append(all, r.answer...)
		}
	}
	return all, missed
}

// Sandboxes implements [fleet.Peers].
func (c *Cluster) Sandboxes(ctx context.Context) ([]fleet.Info, []fleet.Unreachable) {
	return gather[fleet.Info](ctx, c, sandboxesPath)
}

// Snapshots implements [fleet.Peers].
func (c *Cluster) Snapshots(ctx context.Context) ([]snapshot.Info, []fleet.Unreachable) {
	return gather[snapshot.Info](ctx, c, snapshotsPath)
}

// Demands implements [fleet.Peers].
func (c *Cluster) Demands(ctx context.Context, team string) map[string]fleet.Demand {
	sums := map[string]fleet.Demand{}
	for _, r := range askAll[map[string]fleet.Demand](ctx, c, c.others(), demandsPath, team) {
		r.peer.mu.Lock()
		if r.err != nil {
			r.answer = maps.Clone(r.peer.demands)
		} else {
			maps.Copy(r.peer.demands, r.answer)
		}
		r.peer.mu.Unlock()
		for name, demand := range r.answer {
			sum := sums[name]
			if sum.Used = sum.Used.Plus(demand.Used); r.err == nil {
				sum.Wanted = sum.Wanted.Plus(demand.Wanted)
			}
			sums[name] = sum
		}
	}
	return sums
}

// Holds returns the requests that the other replicas hold for an operator.
func (c *Cluster) Holds(ctx context.Context) ([]broker.Hold, []fleet.Unreachable) {
	return gather[broker.Hold](ctx, c, holdsPath)
}

// Overview implements [overview.Others].
func (c *Cluster) Overview(ctx context.Context, q overview.Query) (parts []overview.Part, missed []fleet.Unreachable) {
	for _, r := range askAll[overview.Part](ctx, c, c.others(), overviewPath, q) {
		if r.err != nil {
			missed = append(missed, fleet.Unreachable{Replica: r.peer.number, Error: r.err.Error()})
		} else {
			parts = append(parts, r.answer)
		}
	}
	return parts, missed
}

// Identify implements [httpapi.Replicas].
func (c *Cluster) Identify(ctx context.Context, credential httpapi.Credential) (_ principal.Principal, known bool, err error) {
	issuer, isToken := fleet.TokenOwner(credential.SandboxToken)
	if !isToken {
		issuer = fleet.Marked(credential.Ticket)
	}
	var peers []*peer
	// A signature or a visitor token names no replica, nor does a token from before its server was one.
	if issuer < 0 && isToken || credential.Signature != nil || credential.Visitor != nil || credential.Link != nil {
		peers = c.others()
	} else if p, err := c.replica(issuer); err == nil {
		peers = []*peer{p}
	}
	for _, r := range askAll[*principal.Principal](ctx, c, peers, identifyPath, credential) {
		if r.err != nil {
			// The reason is left out, as this caller has not been admitted.
			err = unavailable("replica %d cannot be reached, and only the replica that issued this credential can check it", r.peer.number)
		} else if r.answer != nil {
			return *r.answer, true, nil
		}
	}
	return principal.Principal{}, false, err
}
