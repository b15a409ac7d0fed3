package main

import (
	"strings"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

const (
	keepAlive = 15 * time.Second
	// maxChunk bounds the terminal bytes in one event.
	maxChunk = 256 << 10
	// typedPoll is how often a feed looks whether a typed program has ended.
	typedPoll = 250 * time.Millisecond
)

// feed is a stream of server-sent events in progress.
type feed struct {
	Session abi.Handle `json:"session"`
	Stream  abi.Handle `json:"stream"`
	// Exec says that the stream answers an exec, not a view.
	Exec bool `json:"exec,omitempty"`
	// Seq is the command to follow, or 0 for what is typed.
	Seq int `json:"seq,omitempty"`
	// Sent is the offset up to which output has been sent.
	Sent     int64         `json:"sent,omitempty"`
	Deadline time.Time     `json:"deadline,omitzero"`
	NoChange time.Duration `json:"no_change,omitempty"`
	Truncate bool          `json:"truncate,omitempty"`
	Hint     string        `json:"hint,omitempty"`
	OutputAt time.Time     `json:"output_at"`
	WroteAt  time.Time     `json:"wrote_at"`
}

type chunk struct {
	SessionID string   `json:"session_id"`
	Output    pdk.Text `json:"output"`
}

func wantsEvents(t *pdk.Task) bool {
	return strings.Contains(strings.ToLower(t.Request().Headers["accept"]), "text/event-stream")
}

func streamView(t *pdk.Task, s *session) error {
	if s.State.Last.running() {
		return streamCommand(t, s, feed{})
	}
	return feed{}.open(t, s)
}

func streamCommand(t *pdk.Task, s *session, f feed) error {
	f.Seq = s.State.Last.Seq
	return f.open(t, s)
}

func (f feed) open(t *pdk.Task, s *session) error {
	stream, err := t.StreamEvents()
	if err != nil {
		return err
	}
	f.Session, f.Stream, f.Hint, f.OutputAt, f.WroteAt = s.Handle, stream.Handle, t.Hint, t.Now(), t.Now()
	return relay(t, f, abi.Fired{})
}

// relay sends what is new, and then either the result or a subscription for more.
func relay(t *pdk.Task, f feed, fired abi.Fired) error {
	t.Hint = f.Hint
	stream := t.Stream(f.Stream)
	s, err := pdk.GetSession[state](t, f.Session)
	if err == nil {
		// Opening it counts as use, so a session does not expire while it is watched.
		_, err = pdk.Do(t, abi.SessionOpen, abi.OpenArgs{Name: s.Name})
	}
	if err == nil && fired.Closed {
		err = abi.Errorf(abi.CodeClosed, "the client has gone")
	}
	var r *result
	if err == nil {
		r, err = f.advance(t, s, stream)
	}
	if r == nil && err == nil {
		return nil
	}
	reply := t.Envelope(r)
	if pdk.Gone(err) {
		reply.Success, reply.Message = false, "the session was closed"
	} else if err != nil {
		reply.Success, reply.Message = false, err.Error()
	}
	if f.Exec && (r == nil || r.Status == running || r.Status == noChangeTimeout) {
		_ = leave(s, f.Seq) // the session may be gone
	}
	_ = stream.Event("result", reply) // so may the client
	return stream.Close()
}

// advance returns the result if it is due, and otherwise subscribes.
func (f feed) advance(t *pdk.Task, s *session, stream pdk.Stream) (*result, error) {
	c, err := f.subject(t, s)
	if err != nil {
		return nil, err
	}
	seen, err := t.StatLog(s.Stdout)
	if err != nil {
		return nil, err
	}
	part, err := f.unsent(t, s, c)
	if err != nil {
		return nil, err
	}
	if err := f.send(t, s, stream, max(part.From, f.Sent), part.To); err != nil {
		return nil, err
	}
	behind, status, now := f.Sent < part.To && part.From < part.To, c.Status, t.Now()
	late := !f.Deadline.IsZero() && !now.Before(f.Deadline)
	if c.running() && !late && f.NoChange > 0 && now.Sub(f.OutputAt) >= f.NoChange {
		status, late = noChangeTimeout, true
	}
	switch {
	case c.running() && !late || !c.running() && behind:
		return nil, f.subscribe(t, s, seen.EndAs(abi.AsPlain), behind)
	case f.Exec:
		return execResult(t, s, c, status, f.Truncate)
	}
	return viewResult(t, s)
}

// subject returns the command that the feed follows. Typed lines count as one
// command that takes in all that a view shows.
func (f feed) subject(t *pdk.Task, s *session) (command, error) {
	if f.Seq > 0 {
		return recall(t, s, f.Seq)
	}
	c := command{Status: completed, From: s.State.Last.From}
	if s.State.Last.running() {
		return c, nil // an exec has followed them
	}
	var err error
	if c.Status, err = statusOf(t, s); err == nil {
		c.To, err = viewEnd(t, s, s.State.Last)
	}
	return c, err
}

// unsent returns a range that covers the output that is still to be sent.
func (f feed) unsent(t *pdk.Task, s *session, c command) (command, error) {
	if c.Nonce == "" {
		return c, nil
	}
	if f.Sent == 0 {
		return soFar(t, s, c)
	}
	// Searching only what is new keeps a long stream linear.
	var err error
	c.From = f.Sent
	c.To, err = outputEnd(t, s, c)
	return c, err
}

// send sends one chunk of [from, to), or a keep-alive if one is due.
func (f *feed) send(t *pdk.Task, s *session, stream pdk.Stream, from, to int64) (err error) {
	if from >= to {
		if t.Since(f.WroteAt) >= keepAlive {
			f.WroteAt = t.Now()
			_, _, err = pdk.Exchange(t, abi.StreamSend, abi.SendArgs{Stream: stream.Handle}, []byte(": keep-alive\n\n"))
		}
		return err
	}
	if to-from > maxChunk {
		// A cut at a line's end splits no escape code.
		at, err := search(t, abi.FindArgs{Log: s.Stdout, From: from, To: from + maxChunk, Any: []string{"\n"}, Last: true})
		if err != nil {
			return err
		}
		if to = from + maxChunk; at >= 0 {
			to = at + 1
		}
	}
	err = stream.Event("output", chunk{SessionID: s.Name, Output: pdk.LogText(s.Stdout, from, to, abi.AsPlain)})
	f.Sent, f.OutputAt, f.WroteAt = to, t.Now(), t.Now()
	return err
}

func (f feed) subscribe(t *pdk.Task, s *session, seen int64, behind bool) error {
	next := f.WroteAt.Add(keepAlive)
	sooner := func(at time.Time, applies bool) {
		if applies && at.Before(next) {
			next = at
		}
	}
	sooner(f.Deadline, !f.Deadline.IsZero())
	sooner(f.OutputAt.Add(f.NoChange), f.NoChange > 0)
	sooner(t.Now().Add(typedPoll), f.Seq == 0)
	sooner(t.Now(), behind)
	_, err := t.Subscribe(abi.SubscribeArgs{Handler: "relay", Timeout: pdk.Millis(until(t, next)), For: []abi.Condition{
		{When: abi.WhenOutput, Handle: s.Stdout, Offset: seen, As: abi.AsPlain},
		{When: abi.WhenClosed, Handle: f.Stream},
		s.Changed(),
	}}, f)
	return err
}
