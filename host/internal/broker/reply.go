package broker

import (
	"cmp"
	"context"
	"io"
	"maps"
	"net/http"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/sandbox"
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

// answer is how a task's request ends. One of body, file, stream and err is set.
type answer struct {
	status  int
	headers map[string]string
	body    *splice.Body
	file    *download
	stream  *stream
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
	task  *task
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
	defer t.stay.hold(-1)
	var a answer
	select {
	case a = <-t.answers:
	case <-ctx.Done():
		if a.err = errCancelled; !t.abandon() {
			a = <-t.answers
		}
	}
	if a.err != nil {
		a.status = abi.CodeOf(a.err).HTTPStatus()
	}
	t.generation.counters.answered(cmp.Or(a.status, http.StatusSwitchingProtocols), time.Since(p.began))
	switch {
	case a.body != nil:
		defer a.release()
		client.Reply(a.status, a.headers, a.body.Render)
	case a.file != nil:
		a.file.serve(client, a.headers)
	case a.stream != nil:
		return a.stream.serve(ctx, client, a)
	}
	return a.err
}

// abandon notes that the client has gone, unless its answer is already on the way.
func (t *task) abandon() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.answered {
		return false
	}
	if t.gone = true; !t.detached {
		t.stopWaits()
	}
	return true
}

func (t *task) answer(a answer) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.answers == nil:
		return abi.Errorf(abi.CodeInvalid, "this task has no request to reply to")
	case t.answered:
		return abi.Errorf(abi.CodeConflict, "this task has replied already")
	case t.gone:
		return errCancelled
	}
	if len(t.unreachable) > 0 {
		headers := map[string]string{unreachableHeader: strings.Join(t.unreachable, ", ")}
		maps.Copy(headers, a.headers)
		a.headers = headers
	}
	if t.answered = true; a.body != nil {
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

// sendReplies needs the instance's lock.
func (in *instance) sendReplies() {
	for _, held := range in.replies {
		held.to <- held.answer
	}
	clear(in.replies)
	in.replies = in.replies[:0]
}

const (
	maxHeaders = 64
	maxHeader  = 8 << 10
)

func checkHead(status int, headers map[string]string) (int, error) {
	if status = cmp.Or(status, http.StatusOK); status < 200 || status > 599 {
		return 0, abi.Errorf(abi.CodeInvalid, "%d is not a status that a reply can have", status)
	}
	for name, value := range headers {
		if len(headers) > maxHeaders || len(name)+len(value) > maxHeader || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return 0, abi.Errorf(abi.CodeInvalid, "a reply has up to %d valid headers of up to %d bytes; see %.64q", maxHeaders, maxHeader, name)
		}
		switch lower := strings.ToLower(name); {
		case lower == "content-length", lower == "transfer-encoding", lower == "connection", lower == "set-cookie",
			lower == "content-security-policy", strings.HasPrefix(lower, "access-control-"):
			return 0, abi.Errorf(abi.CodeDenied, "the %s header is the server's to set", name)
		}
	}
	return status, nil
}

// freeReply is how much of a reply may wait for its client uncounted. Ranges of logs never count.
const freeReply = 64 << 10

// It is no 429, which would invite the client to do the same again.
var errReplyMemory = abi.Errorf(abi.CodeUnavailable, "the request was carried out, but its reply is lost: replies that clients have not read fill this sandbox's share of limits.request_memory")

func replySend(c *call, args abi.ReplyArgs) (abi.None, error) {
	status, err := checkHead(args.Status, args.Headers)
	if err != nil {
		return abi.None{}, err
	}
	if status == http.StatusConflict && c.scope.sandbox.Stopped.Load() {
		// The plugin has found its handles closed, and cannot know why.
		return abi.None{}, c.answer(answer{err: sandbox.ErrStopped})
	}
	body, err := splice.New(c.payload, args.Splices, c.scope.retainLog)
	if err != nil {
		return abi.None{}, err
	}
	a := answer{status: status, headers: args.Headers, body: body}
	if size := int64(len(c.payload)); size > freeReply {
		if a.memory, a.size = c.scope.broker.Replies.For(c.scope.sandbox.ID), size; !a.memory.Take(size) {
			body.Release()
			return abi.None{}, cmp.Or(c.answer(answer{err: errReplyMemory}), errReplyMemory)
		}
	}
	if err = c.answer(a); err != nil {
		a.release()
	}
	return abi.None{}, err
}
