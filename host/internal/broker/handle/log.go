package handle

import (
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/broker/savefile"
	"github.com/sandhost/sandhost/host/internal/bytelog"
	"github.com/sandhost/sandhost/host/internal/splice"
	"github.com/sandhost/sandhost/host/internal/termtext"
)

// A search of a log takes up to maxNeedles texts of maxNeedle bytes.
const (
	maxNeedles = 16
	maxNeedle  = 1 << 10
)

// Log is a log as a [Resource]. Its handle holds one reference to it.
type Log struct{ *bytelog.Log }

// Kind implements [Resource].
func (Log) Kind() Kind { return Kind{Prefix: "log", Noun: "log"} }

// CloseLocked implements [Resource].
func (l Log) CloseLocked() Teardown { return Teardown{Readable: true, Release: l.Release} }

// SaveLocked implements [Resource].
func (l Log) SaveLocked(sv *Saver) any { return sv.Log(l.Log) }

func restoreLog(r *Restoring, _ *Node, saved LogRef) (Resource, error) {
	if r.Log(saved) == nil {
		return nil, savefile.ErrDamaged
	}
	return Log{r.Log(saved).Retain()}, nil
}

// Output is a log and its handle.
type Output struct {
	Handle abi.Handle
	Log    *bytelog.Log
}

// Describe returns the log's present extent.
func (o Output) Describe() abi.Log {
	info := abi.Log{Handle: o.Handle, Piped: o.Log.Sent()}
	info.Start, info.End, info.Closed = o.Log.Span()
	if !info.Closed && info.End > 0 {
		tail, _ := o.Log.Read(info.End-termtext.Tail, info.End)
		info.Partial, info.Unsettled = int64(termtext.Partial(tail)), int64(termtext.Unsettled(tail))
	}
	return info
}

// RetainLog returns a log with a reference for the caller.
func (s *Scope) RetainLog(h abi.Handle) (*bytelog.Log, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, log, err := findLocked[Log](s, h)
	if err != nil {
		return nil, err
	}
	return log.Retain(), nil
}

// AddLog gives a log a handle, and takes over the caller's reference.
func (s *Scope) AddLog(owner *Node, log *bytelog.Log) (abi.Log, error) {
	if log.Overdrawn() {
		log.Release()
		return abi.Log{}, abi.Errorf(abi.CodeLimit, "this sandbox has used its shares of limits.output_memory_total and limits.output_disk_total; close some sessions")
	}
	n, err := s.Add(owner, Log{log})
	if err != nil {
		log.Release()
		return abi.Log{}, err
	}
	return Output{n.Handle, log}.Describe(), nil
}

// Needles checks the texts of a search.
func Needles(texts []string) ([][]byte, error) {
	needles := make([][]byte, len(texts))
	for i, text := range texts {
		if text == "" || len(text) > maxNeedle || i == maxNeedles {
			return nil, abi.Errorf(abi.CodeInvalid, "a search takes up to %d texts of 1 to %d bytes", maxNeedles, maxNeedle)
		}
		needles[i] = []byte(text)
	}
	return needles, nil
}

// LogCondition prepares [abi.WhenOutput], [abi.WhenMatch], [abi.WhenQuiet] or [abi.WhenEnded].
func (s *Scope) LogCondition(c abi.Condition) (Condition, error) {
	n, log, err := Find[Log](s, c.Handle)
	if err != nil {
		return Condition{}, err
	}
	w := Condition{Node: n, Signal: &log.Changed}
	switch c.When {
	case abi.WhenOutput:
		w.Holds = func(*abi.Fired) bool { return Output{n.Handle, log.Log}.Describe().EndAs(c.As) > c.Offset }
		return w, splice.CheckEncoding(c.As)
	case abi.WhenEnded:
		w.Holds = func(*abi.Fired) bool {
			_, _, closed := log.Span()
			return closed
		}
		return w, nil
	case abi.WhenMatch:
		needles, err := Needles([]string{c.Text})
		from := c.Offset
		w.Holds = func(fired *abi.Fired) bool {
			_, end, _ := log.Span()
			index, offset := log.Find(from, end, needles, false)
			from, fired.Offset = max(from, end-int64(len(c.Text))+1), offset
			return index >= 0
		}
		return w, err
	}
	_, seen, _ := log.Span()
	clock := &s.Sandbox.Clock
	grewAt := clock.Now()
	w.Recheck = func() time.Duration { return Millis(c.Millis) - clock.Now().Sub(grewAt) }
	w.Holds = func(*abi.Fired) bool {
		if _, end, _ := log.Span(); end != seen {
			seen, grewAt = end, clock.Now()
		}
		return w.Recheck() <= 0
	}
	return w, nil
}
