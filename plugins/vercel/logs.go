package main

import (
	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

const (
	ndjson = "application/x-ndjson"
	// maxLine bounds the output in one line.
	maxLine = 256 << 10
)

type logLine struct {
	Stream string   `json:"stream"`
	Data   pdk.Text `json:"data"`
}

// follower carries a command to a stream: its output, its exit, or both. It is
// the state of a subscription, so a long command holds no instance.
type follower struct {
	Stream  abi.Handle `json:"stream"`
	Session abi.Handle `json:"session"`
	Logs    bool       `json:"logs"`
	Exit    bool       `json:"exit"`
	// Stdout and Stderr count the bytes that are sent.
	Stdout int64 `json:"stdout"`
	Stderr int64 `json:"stderr"`
}

func logs(t *pdk.Task, in commandInput) (any, error) {
	c, err := findCommand(t, in)
	if err != nil {
		return nil, err
	}
	stream, err := t.ReplyStream(c.session.Handle, ndjson)
	if err != nil {
		return nil, err
	}
	return nil, follower{Stream: stream.Handle, Session: c.session.Handle, Logs: true}.next(t, c.process)
}

// next has [follow] run when there is something to send.
func (f follower) next(t *pdk.Task, p *pdk.Process) error {
	conditions := []abi.Condition{p.Exited()}
	if f.Logs {
		conditions = append(conditions,
			abi.Condition{When: abi.WhenOutput, Handle: p.Stdout.Handle, Offset: f.Stdout},
			abi.Condition{When: abi.WhenOutput, Handle: p.Stderr.Handle, Offset: f.Stderr})
	}
	_, err := t.Subscribe(abi.SubscribeArgs{Handler: "follow", For: conditions, Owner: f.Stream}, f)
	if err != nil {
		_ = t.Close(f.Stream) // the first error says more
	}
	return err
}

func follow(t *pdk.Task, f follower, _ abi.Fired) error {
	p, err := f.send(t)
	if err == nil && p.Running {
		return f.next(t, p)
	}
	_ = t.Close(f.Stream) // at worst it is closed already
	return err
}

// send sends what is new, and returns the process as it was before that.
func (f *follower) send(t *pdk.Task) (*pdk.Process, error) {
	s, err := pdk.GetSession[progress](t, f.Session)
	if err != nil {
		return nil, err
	}
	p, stream := t.Process(s.State.Proc), t.Stream(f.Stream)
	if err = p.Refresh(); err == nil && f.Logs {
		if err = sendLog(stream, "stdout", p.Stdout, &f.Stdout); err == nil {
			err = sendLog(stream, "stderr", p.Stderr, &f.Stderr)
		}
	}
	if err != nil || p.Running || !f.Exit {
		return p, err
	}
	c, err := loadCommand(t, s)
	if err != nil {
		return nil, err
	}
	return p, stream.Line(c.reply())
}

func sendLog(stream pdk.Stream, name string, log abi.Log, sent *int64) error {
	for end := log.EndAs(abi.AsText); *sent < end; {
		to := min(end, max(*sent, log.Start)+maxLine)
		if err := stream.Line(logLine{name, pdk.LogText(log.Handle, *sent, to, abi.AsText)}); err != nil {
			return err
		}
		*sent = to
	}
	return nil
}
