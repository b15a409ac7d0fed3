package handle

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/bytelog"
	"github.com/sandhost/sandhost/host/internal/principal"
	"github.com/sandhost/sandhost/host/internal/sandbox"
)

const storeLimit = 4096

// thing is a kind of handle that the package has never heard of.
type thing struct {
	closes   atomic.Int32
	teardown Teardown
}

func (*thing) Kind() Kind { return Kind{Prefix: "thing", Noun: "thing"} }

func (*thing) SaveLocked(*Saver) any { return nil }

func (r *thing) CloseLocked() Teardown {
	r.closes.Add(1)
	return r.teardown
}

// job is a [Job] that works until the test says otherwise, and that ended at endedAt.
type job struct {
	thing
	working atomic.Bool
	endedAt time.Time
}

func (j *job) Working() bool               { return j.working.Load() }
func (j *job) Finished() (time.Time, bool) { return j.endedAt, !j.endedAt.IsZero() }
func (*job) Flush()                        {}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func wantCode(t *testing.T, err error, want abi.Code) {
	t.Helper()
	if abi.CodeOf(err) != want {
		t.Errorf("got %v, want %s", err, want)
	}
}

func newRegistry(t *testing.T, records Records) *Registry {
	r := NewRegistry(slog.New(slog.DiscardHandler), &bytelog.Store{Memory: 4096}, records)
	t.Cleanup(func() {
		r.Close()
		r.Wait()
	})
	return r
}

func testScope(t *testing.T) *Scope {
	return must(newRegistry(t, nil).Scope("p", &sandbox.Sandbox{ID: "sb"}))
}

var taskIDs atomic.Uint64

func newTask(s *Scope) *Holder {
	return must(s.NewHolder(taskIDs.Add(1), principal.Server(), storeLimit))
}

func openSession(h *Holder, name string, create abi.NewSession) *Node {
	return must(h.Scope.Lookup(must(h.OpenSession(abi.OpenArgs{Name: name, Create: &create})).Handle))
}

// idleSession creates a session that no task uses.
func idleSession(s *Scope, name string, create abi.NewSession) *Node {
	h := newTask(s)
	defer h.Leave()
	return openSession(h, name, create)
}

func addJob(s *Scope, owner *Node, j *job) {
	if err := s.AddJob(owner, j, func(abi.Handle, func(*bytelog.Log) abi.Handle) {}); err != nil {
		panic(err)
	}
}

func TestClosingAnOwnerClosesAllBelowItOnce(t *testing.T) {
	s := testScope(t)
	h := newTask(s)
	parent, child, moved := &thing{}, &thing{}, &thing{}
	top := must(s.Add(h.Node, parent))
	below := must(s.Add(top, child))
	if err := s.Move(must(s.Add(below, moved)).Handle, s.root); err != nil {
		t.Fatal(err)
	}
	wantCode(t, s.Move(top.Handle, below), abi.CodeInvalid)

	if s.Close(top) != nil {
		t.Error("there is something to wait for")
	}
	h.Leave()
	if got := []int32{parent.closes.Load(), child.closes.Load(), moved.closes.Load()}; !slices.Equal(got, []int32{1, 1, 0}) {
		t.Errorf("closed %v times", got)
	}
	_, _, err := Find[*thing](s, below.Handle)
	if wantCode(t, err, abi.CodeBadHandle); !strings.Contains(err.Error(), "open thing") {
		t.Errorf("%q does not name the kind", err)
	}
	_, err = s.Add(top, &thing{})
	wantCode(t, err, abi.CodeBadHandle)
}

func TestTeardownKillsTogetherAndThenRemoves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := testScope(t)
		began := time.Now()
		var removedAfter time.Duration
		folder := must(s.Add(s.root, &thing{teardown: Teardown{Remove: func() { removedAfter = time.Since(began) }}}))
		for range 3 {
			must(s.Add(folder, &thing{teardown: Teardown{Kill: func() { time.Sleep(time.Second) }}}))
		}
		gone := s.Close(folder)
		if time.Since(began) > 0 {
			t.Error("Close waited")
		}
		if <-gone; removedAfter != time.Second {
			t.Errorf("removed after %v", removedAfter)
		}
	})
}

func TestReadableHandlesLastUntilTheClosedSessionsUsersLeave(t *testing.T) {
	s := testScope(t)
	h := newTask(s)
	session := openSession(h, "s", abi.NewSession{})
	released := 0
	readable := must(s.Add(session, &thing{teardown: Teardown{Readable: true, Release: func() { released++ }}}))
	other := must(s.Add(session, &thing{}))
	_, leave, err := s.AddUser(session.Handle, &thing{})
	if err != nil {
		t.Fatal(err)
	}
	found := func(n *Node) bool {
		_, _, err := Find[*thing](s, n.Handle)
		return err == nil
	}
	s.Close(session)
	if h.Leave(); !found(readable) || found(other) || released != 0 {
		t.Errorf("with a user left: readable %t, other %t, released %d", found(readable), found(other), released)
	}
	if leave(); found(readable) || released != 1 || len(s.handles) != 1 {
		t.Errorf("with no user: readable %t, released %d, %d handles", found(readable), released, len(s.handles))
	}
}

func TestASessionExpiresOnlyWhenUnusedAndIdle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := testScope(t)
		h := newTask(s)
		session := openSession(h, "s", abi.NewSession{IdleTimeout: time.Minute.Milliseconds(), WaitForWork: true})
		after := func(pause time.Duration, wantClosed bool, when string) {
			time.Sleep(pause)
			if synctest.Wait(); s.IsClosed(session) != wantClosed {
				t.Fatalf("%s: closed is %t", when, !wantClosed)
			}
		}
		after(time.Hour, false, "in use")
		j := &job{}
		j.working.Store(true)
		addJob(s, session, j)
		h.Leave()
		after(time.Hour, false, "working")
		j.working.Store(false)
		after(time.Minute, false, "just after its work")
		after(time.Minute, true, "idle")
	})
}

func TestTheLeastRecentlyUsedIdleSessionIsEvicted(t *testing.T) {
	s := testScope(t)
	create := abi.NewSession{Limit: 3, Evictable: true}
	h := newTask(s)
	used, older, newer := openSession(h, "used", create), idleSession(s, "older", create), idleSession(s, "newer", create)
	openSession(h, "fourth", create)
	if s.IsClosed(used) || !s.IsClosed(older) || s.IsClosed(newer) {
		t.Errorf("closed: used %t, older %t, newer %t", s.IsClosed(used), s.IsClosed(older), s.IsClosed(newer))
	}
	openSession(h, "newer", create)
	_, err := h.OpenSession(abi.OpenArgs{Name: "fifth", Create: &create})
	wantCode(t, err, abi.CodeLimit)
}

func TestASessionDropsItsOldJobs(t *testing.T) {
	s := testScope(t)
	session := idleSession(s, "s", abi.NewSession{})
	longAgo := time.Now().Add(-2 * recentTime)
	running, old, recent := &job{}, &job{endedAt: longAgo}, &job{endedAt: time.Now()}
	for _, j := range []*job{running, old, recent} {
		addJob(s, session, j)
	}
	for range keptJobs {
		addJob(s, session, &job{endedAt: longAgo})
	}
	if jobs := s.Jobs(session); len(jobs) != keptJobs+2 || jobs[0] != running || jobs[1] != recent {
		t.Errorf("%d jobs are left; the old one was closed %d times", len(jobs), old.closes.Load())
	}
}

func TestALockPassesFromARescueToTheNextInItsQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := testScope(t)
		first, second, rescuer := newTask(s), newTask(s), newTask(s)
		held, wait, err := first.Acquire(abi.LockArgs{Rescue: "mend"})
		if wait != nil || err != nil {
			t.Fatalf("a free lock: %v", err)
		}
		_, wait, _ = second.Acquire(abi.LockArgs{})
		var granted atomic.Bool
		go func() {
			must(wait(context.Background()))
			granted.Store(true)
		}()
		rescues := first.TakeRescues()
		first.Leave()
		if len(rescues) != 1 {
			t.Fatalf("rescues: %+v", rescues)
		}
		if event, _ := rescues[0].Await(); event.Handler != "mend" || event.Fired.Lock != held.Handle || !rescuer.TakeOver(rescues[0].Node) {
			t.Fatalf("the rescue: %+v", event)
		}
		if synctest.Wait(); granted.Load() {
			t.Error("the lock passed on before its rescue")
		}
		if len(rescuer.TakeRescues()) > 0 {
			t.Error("the rescue would be rescued")
		}
		rescuer.Leave()
		if synctest.Wait(); !granted.Load() {
			t.Error("the lock did not pass on")
		}
	})
}

func TestASubscriptionFiresUnlessItIsClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := testScope(t)
		h := newTask(s)
		watched := must(s.Add(s.root, &thing{}))
		args := abi.SubscribeArgs{Handler: "h", State: []byte("1"), Work: true}
		kept, cancelled := must(h.Subscribe(args, []Condition{{Node: watched}})), must(h.Subscribe(args, []Condition{{Node: watched}}))
		h.Leave()
		s.Close(cancelled.Node)
		if _, fired := cancelled.Await(); fired {
			t.Error("a closed subscription fired")
		}
		time.AfterFunc(time.Hour, func() { s.Close(watched) })
		if event, fired := kept.Await(); !fired || event.Handler != "h" || string(event.State) != "1" || !event.Fired.Closed {
			t.Errorf("got %+v, %t", event, fired)
		}
		// Its work goes on in the task that it starts.
		next := newTask(s)
		if next.TakeOver(kept.Node); !s.Working() {
			t.Error("the work was lost")
		}
		if next.Leave(); s.Working() || s.storeBytes != 0 {
			t.Errorf("at the end: working %t, %d bytes stored", s.Working(), s.storeBytes)
		}
	})
}

// folder is the [Records] of a server whose plugins keep everything in one folder, or with "" in memory.
type folder string

func (f folder) PluginDir(string) string { return string(f) }
func (folder) IDOf(name string) string   { return name }

// keepAndStop leaves a kept key, a plain key and a saved session in the sandbox "sb", and stops it.
func keepAndStop(r *Registry) {
	sb := &sandbox.Sandbox{ID: "sb"}
	h := newTask(must(r.Scope("p", sb)))
	must(h.PutKey(abi.PutArgs{Key: "kept", Keep: true}, []byte("v")))
	must(h.PutKey(abi.PutArgs{Key: "plain"}, nil))
	openSession(h, "s", abi.NewSession{Saved: []byte("1")})
	r.EndSandbox(sb)
}

func TestWhatIsKeptOutlastsItsScope(t *testing.T) {
	for _, dir := range []string{t.TempDir(), ""} {
		r := newRegistry(t, folder(dir))
		keepAndStop(r)
		h := newTask(must(r.Scope("p", &sandbox.Sandbox{ID: "sb"})))
		if keys := must(h.ListKeys(abi.KeyArgs{})).Entries; len(keys) != 1 || keys[0].Key != "kept" {
			t.Errorf("in %q: the keys are %v", dir, keys)
		}
		if back := must(h.OpenSession(abi.OpenArgs{Name: "s", Create: &abi.NewSession{Saved: []byte("2")}})); back.Lost == nil || back.Lost.Cause != abi.CauseStopped {
			t.Errorf("in %q: the session came back with %+v", dir, back.Lost)
		}
	}
}

func TestWhatIsKeptInMemoryCanBeForgotten(t *testing.T) {
	r := newRegistry(t, folder(""))
	keepAndStop(r)
	if r.ForgetKept("another"); !r.HasKept("p", "sb") {
		t.Error("the wrong sandbox's keys were forgotten")
	}
	if r.ForgetKept("sb"); r.HasKept("p", "sb") {
		t.Error("the keys are still there")
	}
}

func TestAStopClosesAllThatRacesWithIt(t *testing.T) {
	s := testScope(t)
	var (
		added, closed atomic.Int64
		busy, ended   sync.WaitGroup
	)
	for i := range 8 {
		busy.Add(1)
		ended.Go(func() {
			for round := 0; ; round++ {
				if round == 50 {
					busy.Done()
				}
				h, err := s.NewHolder(taskIDs.Add(1), principal.Server(), storeLimit)
				if err != nil {
					if !errors.Is(err, sandbox.ErrStopped) {
						t.Error(err)
					}
					return
				}
				// Any of these fails if another task has closed the session, or the sandbox has stopped.
				session, _ := h.OpenSession(abi.OpenArgs{Name: fmt.Sprint(i % 3), Create: &abi.NewSession{}})
				if _, wait, _ := h.Acquire(abi.LockArgs{Owner: session.Handle}); wait != nil {
					_, _ = wait(context.Background())
				}
				_, _ = h.PutKey(abi.PutArgs{Owner: session.Handle, Key: "k"}, []byte("v"))
				if owner, err := h.Owner(session.Handle); err == nil {
					if _, err := s.Add(owner, &thing{teardown: Teardown{Kill: func() { closed.Add(1) }, Readable: true}}); err == nil {
						added.Add(1)
					}
				}
				if s.Working(); round%5 == 0 {
					_, _ = s.CloseHandle(session.Handle)
				}
				h.Leave()
			}
		})
	}
	busy.Wait()
	s.registry.EndSandbox(s.Sandbox)
	ended.Wait()
	s.registry.Wait()
	if added.Load() == 0 || added.Load() != closed.Load() || len(s.handles) != 0 || s.storeBytes != 0 {
		t.Errorf("%d added and %d closed; %d handles and %d bytes are left", added.Load(), closed.Load(), len(s.handles), s.storeBytes)
	}
}
