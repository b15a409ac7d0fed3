package main

import (
	"cmp"
	"errors"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// keptUnnamed is how many idle sessions stay that no client has named.
const keptUnnamed = 2

// state is what a session remembers. But for Closing, it changes only under the session's lock.
type state struct {
	KernelName string `json:"kernel_name"`
	Identity   string `json:"identity"`
	Language   string `json:"language"`
	// Dir is where its kernel was last seen, and the next starts; empty for the workspace.
	Dir string `json:"dir,omitempty"`
	// Running says that a cell is under way, and Unsure that one was cut short
	// and may have left Dir, until a client has been told.
	Running bool `json:"running,omitempty"`
	Unsure  bool `json:"unsure,omitempty"`
	// Deadline is when the running cell is to be interrupted, on the sandbox's clock. It is 0 for a cell that ends with its caller.
	Deadline int64 `json:"deadline,omitempty"`
	// Once says that the session is for one request alone, and is not saved.
	Once bool `json:"once,omitempty"`
	// Closing says that a client has closed the session, and its kernel is exiting.
	Closing bool `json:"closing,omitempty"`
	// Kernel is nil until one has started, and after one is lost.
	Kernel *kernel `json:"kernel,omitempty"`
	// Lost says what became of the last kernel, until code has run in a new one.
	Lost string `json:"lost,omitempty"`
}

type session = pdk.Session[state]

// target is the session that a request asks for.
type target struct {
	SessionID  string `json:"session_id"`
	KernelName string `json:"kernel_name"`
	Cwd        string `json:"cwd"`

	// byLanguage accepts a session with any kernel for KernelName's language.
	byLanguage bool
	// once asks for a session for this request alone.
	once bool
	// notebook is set for a cell that another plugin sends.
	notebook *abi.CellOptions
}

// turn is a request's exclusive use of a session.
type turn struct {
	task    *pdk.Task
	session *session
	// dir is the folder that the request names, if any.
	dir   string
	spool spool
	lock  abi.Handle
	// fresh says that the request made the session, and has done nothing with it yet.
	fresh bool
	// once says that the session is for this request alone.
	once bool
	// running says that the kernel may still run code of this request's.
	running bool
	// notebook is that of its [target].
	notebook *abi.CellOptions
	// otherUser says that its kernel is not to be the sandbox's user's, as the spare is.
	otherUser bool
}

// open finds or creates a session. A new one that is unnamed may be closed when
// idle, until a client names it.
func open(t *pdk.Task, in target, unnamed bool) (u *turn, err error) {
	u = &turn{task: t, spool: spool{task: t}, once: in.once, notebook: in.notebook}
	if err := u.chooseUser(); err != nil {
		return nil, err
	}
	if in.Cwd != "" {
		if u.dir, err = t.Dir("cwd", in.Cwd); err != nil {
			return nil, err
		}
	}
	if in.SessionID != "" {
		u.session, err = pdk.FindSession[state](t, in.SessionID)
	}
	if in.SessionID == "" || abi.CodeOf(err) == abi.CodeNotFound {
		err = u.create(in, unnamed)
	}
	if err == nil && u.session.Lost != nil {
		err = u.restore(in)
	}
	if err == nil && !u.fresh {
		err = cmp.Or(u.session.Pin(), u.checkKernel(in))
	}
	return u, u.explain(err)
}

// begin waits until the requests before this one are done with the kernel.
func (u *turn) begin() (err error) {
	u.lock, err = u.session.LockWithResume("kernel", 0, "rescue", "resume")
	if err == nil && u.session.State.Closing {
		return errClosing
	}
	return err
}

func (u *turn) create(in target, unnamed bool) error {
	r, err := findKernel(u.task, in.KernelName)
	if err != nil {
		return err
	}
	initial := state{KernelName: r.Name, Identity: identity(r), Language: r.Language, Dir: u.dir, Once: u.once}
	create := abi.NewSession{IdleTimeout: settings.IdleTimeout, Limit: settings.MaxSessions, LimitKey: "max_sessions", Evictable: unnamed}
	// Another program may be a wrapper, which seems to work for as long as its kernel lives.
	create.WaitForWork = strings.HasPrefix(path.Base(r.Command[0]), python)
	if u.notebook != nil {
		create.IdleTimeout = 0
	}
	if !u.once {
		create.Saved = initial.saved()
	}
	u.session, err = pdk.OpenSession(u.task, abi.OpenArgs{Name: in.SessionID, Create: &create}, initial)
	if u.fresh = u.session.Created && u.session.Lost == nil; u.fresh && unnamed {
		_, err = u.spool.afterTask(abi.SubscribeArgs{Handler: "trim"}, u.session.Handle)
	}
	return err
}

// checkKernel refuses to run code in another kernel than the request asks for.
func (u *turn) checkKernel(in target) error {
	has := u.session.State
	if in.KernelName == "" || in.KernelName == has.KernelName {
		return nil
	}
	r, err := findKernel(u.task, in.KernelName)
	if err != nil || r.Name == has.KernelName || identity(r) == has.Identity || in.byLanguage && r.Language == has.Language {
		return err
	}
	field := "kernel_name"
	if in.byLanguage {
		field = "language"
	}
	return pdk.Invalid(field, "session %q runs the kernel %s, not %s; use another session_id, or delete this one", u.session.Name, has.KernelName, r.Name)
}

func (u *turn) explain(err error) error {
	if pdk.Gone(err) || errors.Is(err, errClosing) {
		return pdk.Fail(409, "session %q was closed while the request waited for it", u.session.Name)
	}
	return err
}

// leave ends the turn. A session whose kernel never started is not worth keeping.
func (u *turn) leave() {
	if k := u.session.State.Kernel; u.once && k != nil && u.task.Move(k.Proc, "") == nil {
		// The session's place under max_sessions is free at once.
		_ = u.session.Close() // at worst it expires
		shutDown(u.task, k)
	} else if u.once || u.fresh && u.lock != "" && u.session.State.Kernel == nil {
		_ = u.session.Close() // at worst it expires
	} else if !u.running && u.lock != "" {
		_ = u.task.Close(u.lock) // at worst [rescue] finds the kernel free
	}
}

// provide gives the session a kernel: the spare if that fits, or else a new one.
func (u *turn) provide() error {
	t, s := u.task, u.session
	r, err := findKernel(t, s.State.KernelName)
	if err != nil {
		return err
	}
	dir := cmp.Or(u.dir, s.State.Dir)
	if s.State.Lost != "" && dir != "" {
		if _, err := t.Dir("cwd", dir); err != nil {
			return pdk.Invalid("cwd", "session %q lost its kernel and variables (%s), and cannot start again in %s, which is gone; name another cwd", s.Name, s.State.Lost, dir)
		}
	}
	var k *kernel
	if !u.otherUser {
		k, err = takeSpare(t, r, dir)
	}
	if k == nil && err == nil {
		k, err = startKernel(t, r, dir)
	}
	scheduleRefill(t, 0)
	if err == nil {
		err = t.Move(k.Proc, s.Handle)
	}
	if err != nil {
		return err
	}
	return save(s, func(s *state) { s.Kernel, s.Dir, s.Identity, s.Unsure = k, dir, identity(r), s.Unsure && u.dir == "" })
}

// moveKernel takes a running kernel to the folder that the request names. Python
// goes there every time, as its code may have left.
func (u *turn) moveKernel(timeout time.Duration) error {
	has := u.session.State
	switch {
	case u.dir == "":
		return nil
	case has.Language != python:
		if started, err := u.task.Dir("cwd", has.Dir); err == nil && started == u.dir {
			return nil
		}
		return pdk.Invalid("cwd", "a running %s kernel cannot be moved to another directory; use a new session", has.KernelName)
	}
	err := has.Kernel.chdir(u.task, u.dir, u.task.Now().Add(timeout))
	if errors.Is(err, errSilent) {
		return pdk.Fail(504, "the kernel is too busy to change directory; leave cwd out, and the timeout will interrupt it")
	}
	if err != nil || has.Dir == u.dir {
		return err
	}
	return save(u.session, func(s *state) { s.Dir = u.dir })
}

// retire closes a session's kernel, and notes why for the next execute to tell.
// It fails with [errClosing] if there will be none.
func retire(t *pdk.Task, s *session, why string) error {
	k := s.State.Kernel
	dir, unknown := t.ReadFile(k.folderFile())
	err := save(s, func(s *state) {
		s.Kernel, s.Lost, s.Running, s.Unsure = nil, why, false, s.Unsure || s.Running && unknown != nil
		s.Dir = cmp.Or(string(dir), s.Dir)
	})
	if err != nil {
		return err
	} else if s.State.Closing {
		return errClosing
	}
	return t.Close(k.Proc)
}

// trim evicts the oldest unnamed sessions, after the request that made one has
// ended. The host spares those that have work running, or that a client names meanwhile.
func trim(t *pdk.Task, made abi.Handle, _ abi.Fired) error {
	list, err := pdk.Do(t, abi.SessionList, abi.KindArgs{})
	if err != nil {
		return err
	}
	idle := slices.DeleteFunc(list.Sessions, func(s abi.Session) bool { return !s.Evictable || s.InUse && s.Handle != made })
	for _, s := range idle[:max(0, len(idle)-keptUnnamed)] {
		_, err := pdk.Do(t, abi.SessionEvict, abi.HandleArgs{Handle: s.Handle})
		if err != nil && abi.CodeOf(err) != abi.CodeConflict && !pdk.Gone(err) {
			return err
		}
	}
	return nil
}
