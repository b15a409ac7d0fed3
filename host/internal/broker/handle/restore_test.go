package handle

import (
	"context"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/broker/savefile"
	"github.com/sandhost/sandhost/host/internal/principal"
	"github.com/sandhost/sandhost/host/internal/sandbox"
)

// journals gives each sandbox a folder of its own.
type journals string

func (j journals) PluginDir(id string) string { return filepath.Join(string(j), id) }
func (journals) IDOf(name string) string      { return name }

// save saves the scope's sandbox. The caller resumes or ends the cut.
func save(t *testing.T, s *Scope) (c *Cut, dir string) {
	t.Helper()
	dir = t.TempDir()
	w := must(savefile.Create(dir))
	defer w.Close()
	c = must(s.registry.Cut(t.Context(), s.Sandbox))
	if err := c.Save(w); err != nil {
		t.Fatal(err)
	}
	return c, dir
}

// restore returns the scope of the plugin "p", and the subscriptions that are to be followed.
func restore(r *Registry, id, dir string, owner *principal.Principal) (s *Scope, subs []*Subscription, err error) {
	sb, file := &sandbox.Sandbox{ID: id}, must(savefile.Open(dir))
	defer file.Close()
	err = r.Restore(sb, file, RestoreOptions{
		CopyRunsAs: owner, Wanted: func(string) bool { return true }, Follow: func(sub *Subscription) { subs = append(subs, sub) },
		Prepare: func(s *Scope, c abi.Condition) (Condition, error) {
			n, err := s.Lookup(c.Handle)
			return Condition{Node: n}, err
		},
	})
	return must(r.Scope("p", sb)), subs, err
}

func TestSessionsAndTimersGoOnWhereAPauseLeftThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		records := journals(t.TempDir())
		s := must(newRegistry(t, records).Scope("p", &sandbox.Sandbox{ID: "sb"}))
		h := newTask(s)
		was := must(h.OpenSession(abi.OpenArgs{Name: "s", Create: &abi.NewSession{IdleTimeout: 60_000, Data: []byte(`{"a": "<"}`), Saved: []byte("1")}}))
		must(h.PutKey(abi.PutArgs{Owner: was.Handle, Key: "k"}, []byte{0xff}))
		must(h.Subscribe(abi.SubscribeArgs{Handler: "timer", Timeout: 50_000}, nil))
		log := must(s.RetainLog(was.Stdout))
		must(log.Write([]byte("printed")))
		log.Release()
		h.Leave()
		time.Sleep(40 * time.Second)
		spent := s.storeBytes
		cut, dir := save(t, s)
		cut.End()
		time.Sleep(24 * time.Hour)

		s, subs, err := restore(newRegistry(t, records), "sb", dir, nil)
		if err != nil || len(subs) != 1 || s.storeBytes != spent || s.Sandbox.Clock.Frozen() != 24*time.Hour {
			t.Fatalf("%v; %d subscriptions; %d of %d bytes; frozen for %v", err, len(subs), s.storeBytes, spent, s.Sandbox.Clock.Frozen())
		}
		h = newTask(s)
		is := must(h.OpenSession(abi.OpenArgs{Name: "s", Peek: true}))
		_, value, _ := h.GetKey(abi.KeyArgs{Owner: was.Handle, Key: "k"})
		output, _ := must(s.RetainLog(was.Stdout)).Read(0, 99)
		if is.Handle != was.Handle || string(is.Data) != string(was.Data) || is.Lost != nil || string(value) != "\xff" || string(output) != "printed" {
			t.Errorf("got %+v with %q and %q", is, value, output)
		}
		began := time.Now()
		if event, _ := subs[0].Await(); event.Handler != "timer" || time.Since(began) != 10*time.Second || !subs[0].Caller.IsOperator() {
			t.Errorf("%+v fired after %v for %+v", event, time.Since(began), subs[0].Caller)
		}
		if time.Sleep(9 * time.Second); s.CountSessions() != 1 {
			t.Error("the session expired early")
		}
		time.Sleep(2 * time.Second)
		if _, err := h.OpenSession(abi.OpenArgs{Name: "s"}); err == nil || !strings.Contains(err.Error(), "expired") {
			t.Errorf("after its idle timeout: %v", err)
		}
	})
}

func TestAPausedSessionWhoseMemoryIsLostSaysSo(t *testing.T) {
	r := newRegistry(t, journals(t.TempDir()))
	h := newTask(must(r.Scope("p", &sandbox.Sandbox{ID: "sb"})))
	openSession(h, "s", abi.NewSession{Saved: []byte("1")})
	h.Leave()
	cut, _ := save(t, h.Scope)
	cut.End()
	if len(r.cuts)+len(r.plugins["p"].scopes) > 0 {
		t.Error("the registry still holds the paused sandbox")
	}
	_, err := newTask(must(r.Scope("p", &sandbox.Sandbox{ID: "sb"}))).OpenSession(abi.OpenArgs{Name: "s"})
	if err == nil || !strings.Contains(err.Error(), "without its memory") {
		t.Errorf("got %v", err)
	}
}

func TestACopyLosesTasksAndWhatIsItsParentsAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRegistry(t, journals(t.TempDir()))
		parent := must(r.Scope("p", &sandbox.Sandbox{ID: "parent"}))
		first, second := newTask(parent), newTask(parent)
		for _, args := range []abi.PutArgs{{Key: "plain"}, {Key: "hook", Keep: true}, {Key: "context", Keep: true, Inherit: true}} {
			must(first.PutKey(args, nil))
		}
		held, _, _ := first.Acquire(abi.LockArgs{Rescue: "crashed", Resume: "forked"})
		_, _, _ = second.Acquire(abi.LockArgs{Rescue: "never held"})
		own, stream := must(parent.AddLog(first.Node, parent.Logs.New())), must(parent.Add(parent.root, &thing{}))
		must(first.Subscribe(abi.SubscribeArgs{Handler: "client gone", For: []abi.Condition{{Handle: stream.Handle}}}, nil))
		first.BeginWait()
		second.BeginWait()
		cut, dir := save(t, parent)
		cut.Resume()
		first.EndWait()
		if _, err := parent.Lookup(own.Handle); err != nil || parent.IsClosed(stream) {
			t.Errorf("the parent was harmed: %v", err)
		}

		s, subs, err := restore(r, "copy", dir, new(principal.Sandbox("copy", "")))
		if err != nil || s.HasTasks() || len(subs) != 2 {
			t.Fatalf("%v; tasks: %t; %d subscriptions", err, s.HasTasks(), len(subs))
		}
		for i, want := range []abi.Fired{{Closed: true}, {Index: abi.TimedOut, Lock: held.Handle}} {
			event, _ := subs[i].Await()
			if id, _ := subs[i].Caller.SandboxID(); *event.Fired != want || event.Handler != []string{"client gone", "forked"}[i] || id != "copy" {
				t.Errorf("%q got %+v, for %+v", event.Handler, event.Fired, subs[i].Caller)
			}
		}
		_, err = s.Lookup(own.Handle)
		wantCode(t, err, abi.CodeBadHandle)
		h := newTask(s)
		if keys := must(h.ListKeys(abi.KeyArgs{})).Entries; len(keys) != 2 || keys[0].Key != "context" || keys[1].Key != "plain" {
			t.Errorf("the copy has the keys %v", keys)
		}
		_, wait, _ := h.Acquire(abi.LockArgs{})
		if wait == nil {
			t.Fatal("the lock was free before its rescue")
		}
		s.Close(subs[1].Node)
		must(wait(context.Background()))
	})
}

func TestACutLetsWorkFinishAndHoldsTheRestBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := testScope(t)
		working, waiting := newTask(s), newTask(s)
		waiting.BeginWait()
		time.AfterFunc(2*finishTime, func() {
			openSession(working, "made in time", abi.NewSession{})
			working.Leave()
		})
		cut, dir := save(t, s)
		var passed atomic.Int32
		for _, step := range []func(){waiting.EndWait, waiting.BeginEvent, func() { must(s.Admit(taskIDs.Add(1), principal.Server(), storeLimit)) }} {
			go func() {
				step()
				passed.Add(1)
			}()
		}
		if time.Sleep(time.Hour); passed.Load() > 0 {
			t.Errorf("%d steps passed the cut", passed.Load())
		}
		cut.Resume()
		if synctest.Wait(); passed.Load() != 3 {
			t.Errorf("%d steps followed the cut", passed.Load())
		}
		if copied, _, err := restore(s.registry, "copy", dir, nil); err != nil || copied.CountSessions() != 1 {
			t.Errorf("the copy lacks the session: %v", err)
		}
	})
}

func TestAPauseEndsTheWaitsOfTasks(t *testing.T) {
	s := testScope(t)
	h := newTask(s)
	h.BeginWait()
	cut, _ := save(t, s)
	cut.End()
	_, err := s.Await(t.Context(), nil, time.Hour)
	wantCode(t, err, abi.CodeUnavailable)
	h.EndWait()
	h.BeginEvent()
	_, err = s.Admit(taskIDs.Add(1), principal.Server(), storeLimit)
	wantCode(t, err, abi.CodeUnavailable)
}

// novelty is a kind of handle that only a later server can restore.
type novelty struct{ thing }

func (*novelty) SaveLocked(*Saver) any { return "state" }

func TestAnUnknownKindIsRefused(t *testing.T) {
	s := testScope(t)
	must(s.Add(s.root, &novelty{}))
	cut, dir := save(t, s)
	cut.Resume()
	if _, _, err := restore(s.registry, "copy", dir, nil); err == nil || !strings.Contains(err.Error(), `"thing"`) {
		t.Errorf("got %v", err)
	}
}
