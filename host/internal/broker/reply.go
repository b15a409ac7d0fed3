package broker

import (
	"cmp"
	"context"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/broker/handle"
	"github.com/sandhost/sandhost/host/internal/share"
	"github.com/sandhost/sandhost/host/internal/splice"
)

// Client takes the reply to a [Request]. Exactly one method is called, once.
type Client interface {
	// Reply takes a whole reply, which render writes.
	Reply(status int, headers map[string]string, render func(io.Writer) error)
	Stream(status int, headers map[string]string) (Sink, error)
	WebSocket() (Socket, error)
}

// FileClient is a [Client] that can ask for part of a file.
type FileClient interface {
	// ReplyFile takes the place of [Client.Reply]. Tag changes when the content does.
	ReplyFile(headers map[string]string, modified time.Time, tag string, content io.ReadSeeker)
}

// Sink is the client's end of a stream.
type Sink interface {
	// Send delivers what render writes, as one message if the stream has messages.
	Send(binary bool, render func(io.Writer) error) error
	// Close ends the stream. No Send is in progress or succeeds once it returns.
	Close()
}

// Socket is a [Sink] whose client also speaks.
type Socket interface {
	Sink
	// Receive returns the next message, which can be read until the next call.
	Receive() (binary bool, message io.Reader, err error)
}

// Content is a reply that is not whole when it begins: a file or a stream.
type Content interface {
	// Serve sends the reply, and returns when it is over. It fails only if the client got nothing.
	Serve(ctx context.Context, client Client, status int, headers map[string]string) error
}

// answer is how a task's request ends. One of body, content and err is set.
type answer struct {
	status  int
	headers map[string]string
	body    *splice.Body
	content Content
	err     error
	// A body holds size of memory.
	memory share.Account
	size   int64
}

func (a answer) release() {
	a.body.Release()
	a.memory.Give(a.size)
}

// Pending is a request that a plugin is working on.
type Pending struct {
	task  *Task
	began time.Time
	input []byte
}

// Input returns the request's input as the handler has got it.
func (p *Pending) Input() []byte { return p.input }

// Finish gives the plugin's reply to client, and returns when all of it is
// sent. It returns an error only if there was no reply to give. The end of ctx
// means that the client has gone.
func (p *Pending) Finish(ctx context.Context, client Client) error {
	t := p.task
	defer t.lease.release()
	var a answer
	select {
	case a = <-t.answers:
	case <-ctx.Done():
		a.err = handle.ErrCancelled
		if !t.abandon() {
			a = <-t.answers
		}
	}
	if a.err != nil {
		a.status = abi.CodeOf(a.err).HTTPStatus()
	}
	t.count(cmp.Or(a.status, http.StatusSwitchingProtocols), time.Since(p.began))
	passage := t.passage.Load()
	if a.body != nil {
		defer a.release()
		notes, err := passage.After(ctx, a.status, time.Since(p.began), a.body.Render)
		if err == nil {
			if passage != nil && !t.isFilter {
				a.body.Mask(t.Broker.Masks(passage.sandbox)) // a verdict may have added a mask
			}
			client.Reply(a.status, withNotes(a.headers, notes), a.body.Render)
		}
		return err
	}
	if a.content != nil {
		a.err = a.content.Serve(ctx, client, a.status, withNotes(a.headers, passage.notes()))
	}
	// It is too late to refuse, and a filter's failure is in the server's log.
	_, _ = passage.After(ctx, cmp.Or(a.status, http.StatusSwitchingProtocols), time.Since(p.began), nil)
	return a.err
}

// withNotes adds the notes of filters to a reply's headers.
func withNotes(headers map[string]string, notes []string) map[string]string {
	if len(notes) == 0 {
		return headers
	}
	noted := map[string]string{}
	maps.Copy(noted, headers)
	noted[noteHeader] = strings.Join(notes, "; ")
	return noted
}

// abandon notes that the client has gone, unless its answer is already on the way.
func (t *Task) abandon() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.answered {
		return false
	}
	t.gone = true
	if !t.detached {
		t.stopWaits()
	}
	return true
}

// unreachableHeader lists the replicas that a plugin's reply leaves out.
const unreachableHeader = "Sandhost-Unreachable"

// NoteUnreachable has the task's reply tell its client that a replica did not answer.
func (t *Task) NoteUnreachable(replica int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if number := strconv.Itoa(replica); !slices.Contains(t.unreachable, number) {
		t.unreachable = append(t.unreachable, number)
	}
}

// ReplyWith answers the task's request with content. Status is 0 for a WebSocket.
func (t *Task) ReplyWith(status int, headers map[string]string, content Content) error {
	return t.answer(answer{status: status, headers: headers, content: content})
}

// Fail answers the task's request with an error.
func (t *Task) Fail(err error) error { return t.answer(answer{err: err}) }

// answer gives the task's request its one answer. For a body, the instance's lock must be held.
func (t *Task) answer(a answer) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.answers == nil:
		return abi.Errorf(abi.CodeInvalid, "this task has no request to reply to")
	case t.answered:
		return abi.Errorf(abi.CodeConflict, "this task has replied already")
	case t.gone:
		return handle.ErrCancelled
	}
	if len(t.unreachable) > 0 {
		headers := map[string]string{unreachableHeader: strings.Join(t.unreachable, ", ")}
		maps.Copy(headers, a.headers)
		a.headers = headers
	}
	t.answered = true
	if a.err != nil {
		t.span.Fail(cmp.Or(string(abi.CodeOf(a.err)), "internal"))
	}
	if a.body != nil {
		t.instance.replies = append(t.instance.replies, heldReply{t.answers, a})
	} else {
		t.answers <- a
	}
	return nil
}

// heldReply is a whole reply, which waits for the end of the event that made it.
// Most tasks end in that event, and their client must find their sessions, locks
// and place in the queue free, or its next request could meet a limit.
type heldReply struct {
	to     chan<- answer
	answer answer
}

// sendRepliesLocked passes the held replies to their clients. in.mu must be held.
func (in *instance) sendRepliesLocked() {
	for _, held := range in.replies {
		held.to <- held.answer
	}
	clear(in.replies)
	in.replies = in.replies[:0]
}

// freeReply is how much of a reply may wait for its client uncounted. Ranges of logs never count.
const freeReply = 64 << 10

// errReplyMemory is not a 429, which would invite the client to do the same again.
var errReplyMemory = abi.Errorf(abi.CodeUnavailable, "the request was carried out, but its reply is lost: replies that clients have not read fill this sandbox's share of limits.request_memory")

// ReplyLocked answers the task's request with the call's payload, and the ranges of logs
// that splices names. The instance's lock must be held.
func (c *Call) ReplyLocked(status int, headers map[string]string, splices []abi.Splice) error {
	body, err := splice.New(c.Payload, splices, c.Scope.RetainLog)
	if err != nil {
		return err
	}
	body.Mask(c.Masks())
	a := answer{status: status, headers: headers, body: body}
	if size := int64(len(c.Payload)); size > freeReply {
		a.memory, a.size = c.Broker.Replies.For(c.Scope.Sandbox.ID), size
		if !a.memory.Take(size) {
			body.Release()
			return cmp.Or(c.Fail(errReplyMemory), errReplyMemory)
		}
	}
	if err = c.answer(a); err != nil {
		a.release()
	}
	return err
}
