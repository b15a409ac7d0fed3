package pdk

import (
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/internal/quickjson"
)

// Session is a session as last seen, with its record decoded into State.
type Session[State any] struct {
	abi.Session
	State State
	task  *Task
}

// OpenSession uses the session that args names. Where args allows creating it,
// a new one starts with initial as its state.
func OpenSession[State any](t *Task, args abi.OpenArgs, initial State) (*Session[State], error) {
	if args.Create != nil {
		create := *args.Create
		var err error
		if create.Data, err = quickjson.Append(nil, &initial); err != nil {
			return nil, err
		}
		args.Create = &create
	}
	s := &Session[State]{task: t}
	info, err := Do(t, abi.SessionOpen, args)
	if err == nil && info.Created {
		s.Session, s.State = info, initial
		return s, nil
	}
	return s, s.load(info, err)
}

// FindSession uses the session of that name, which must exist.
func FindSession[State any](t *Task, name string) (*Session[State], error) {
	s := &Session[State]{task: t}
	return s, s.load(Do(t, abi.SessionOpen, abi.OpenArgs{Name: name}))
}

// GetSession reads the session with that handle, without using it.
func GetSession[State any](t *Task, h abi.Handle) (*Session[State], error) {
	s := &Session[State]{Session: abi.Session{Handle: h}, task: t}
	return s, s.Reload()
}

// ListSessions reads the sessions of a kind, least recently used first.
func ListSessions[State any](t *Task, kind string) ([]*Session[State], error) {
	list, err := Do(t, abi.SessionList, abi.KindArgs{Kind: kind})
	if err != nil {
		return nil, err
	}
	sessions := make([]*Session[State], len(list.Sessions))
	for i, info := range list.Sessions {
		sessions[i] = &Session[State]{task: t}
		if err := sessions[i].load(info, nil); err != nil {
			return nil, err
		}
	}
	return sessions, nil
}

func (s *Session[State]) load(info abi.Session, err error) error {
	if err != nil {
		return err
	}
	var state State
	if err := decode(info.Data, &state); err != nil {
		return err
	}
	s.Session, s.State = info, state
	return nil
}

// Reload reads the session again.
func (s *Session[State]) Reload() error {
	return s.load(Do(s.task, abi.SessionGet, abi.HandleArgs{Handle: s.Handle}))
}

// Lock is [Task.Lock] for a lock of the session's. If another task has changed
// the session by then, it reads it again.
func (s *Session[State]) Lock(name string, timeout time.Duration) (abi.Handle, error) {
	return s.lock(abi.LockArgs{Owner: s.Handle, Name: name, Timeout: Millis(timeout)})
}

// LockWithRescue is [Session.Lock]. But if the task ends, as in a crash, without
// having closed the lock or passed it on, the lock goes to the [Subscription]
// handler rescue, whose state is the session's handle.
func (s *Session[State]) LockWithRescue(name string, timeout time.Duration, rescue string) (abi.Handle, error) {
	return s.LockWithResume(name, timeout, rescue, "")
}

// LockWithResume is [Session.LockWithRescue]. But if the task is lost because its
// sandbox was paused or forked, the lock goes to the handler resume.
func (s *Session[State]) LockWithResume(name string, timeout time.Duration, rescue, resume string) (abi.Handle, error) {
	state, err := quickjson.Append(make([]byte, 0, 32), &s.Handle)
	if err != nil {
		return "", err
	}
	return s.lock(abi.LockArgs{Owner: s.Handle, Name: name, Timeout: Millis(timeout), Rescue: rescue, Resume: resume, State: state})
}

func (s *Session[State]) lock(args abi.LockArgs) (abi.Handle, error) {
	lock, err := Do(s.task, abi.LockAcquire, args)
	if err == nil && lock.Version != s.Version {
		err = s.Reload()
	}
	return lock.Handle, err
}

// Update changes the state and stores it. If another task got there first, it
// runs change again on the newer state.
func (s *Session[State]) Update(change func(*State)) error {
	return s.UpdateWith(abi.UpdateArgs{}, change)
}

// UpdateWith is [Session.Update], and makes the other changes in args in the
// same step, such as to the saved value.
func (s *Session[State]) UpdateWith(args abi.UpdateArgs, change func(*State)) error {
	for {
		change(&s.State)
		data, err := quickjson.Append(nil, &s.State)
		if err != nil {
			return err
		}
		args.Session, args.IfVersion, args.Data = s.Handle, s.Version, data
		info, err := Do(s.task, abi.SessionUpdate, args)
		if err == nil {
			s.Session = info
		}
		if abi.CodeOf(err) != abi.CodeConflict {
			return err
		}
		if err := s.Reload(); err != nil {
			return err
		}
	}
}

// Pin keeps an evictable session from being closed to make room.
func (s *Session[State]) Pin() error {
	if !s.Evictable {
		return nil
	}
	return s.load(Do(s.task, abi.SessionUpdate, abi.UpdateArgs{Session: s.Handle, Evictable: new(false)}))
}

// Changed is the condition that the session differs from when it was last seen.
func (s *Session[State]) Changed() abi.Condition {
	return abi.Condition{When: abi.WhenChanged, Handle: s.Handle, Version: s.Version}
}

// Close ends the session and all that it owns.
func (s *Session[State]) Close() error { return s.task.Close(s.Handle) }

// CloseSession ends the session of that name, or forgets it if it was lost.
func CloseSession(t *Task, name string) error {
	s, err := Do(t, abi.SessionOpen, abi.OpenArgs{Name: name})
	if err == nil {
		return t.Close(s.Handle)
	}
	if abi.CodeOf(err) == abi.CodeNotFound && name != "" {
		if forgotten, failure := Do(t, abi.SessionForget, abi.ForgetArgs{Name: name}); failure != nil || forgotten.Count > 0 {
			return failure
		}
	}
	return err
}
