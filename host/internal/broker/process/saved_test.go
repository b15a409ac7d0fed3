package process

import (
	"bytes"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/broker/handle"
	"github.com/sandhost/sandhost/host/internal/broker/savefile"
	"github.com/sandhost/sandhost/host/internal/bytelog"
	"github.com/sandhost/sandhost/host/internal/principal"
	"github.com/sandhost/sandhost/host/internal/sandbox"
	"github.com/sandhost/sandhost/host/internal/share"
	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/runtimes/drivertest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// world is a server with a fake driver that has memory.
type world struct {
	t        *testing.T
	driver   *drivertest.Fake
	registry *handle.Registry
}

func newWorld(t *testing.T) world {
	return world{t, &drivertest.Fake{Memory: true}, handle.NewRegistry(slog.New(slog.DiscardHandler), &bytelog.Store{Memory: 8 << 20}, nil)}
}

func (w world) spec() runtimes.BootSpec {
	return runtimes.BootSpec{Store: w.t.TempDir(), Home: "/home/user", Workspace: "/workspace"}
}

func (w world) sandboxOn(m runtimes.Machine) *sandbox.Sandbox {
	sb := &sandbox.Sandbox{ID: "sb", Machine: m, FS: m.View().FS, MaxProcesses: 10}
	w.t.Cleanup(func() {
		w.registry.EndSandbox(sb)
		_ = m.Close()
	})
	return sb
}

// startCat runs cat in a new sandbox.
func (w world) startCat(args abi.SpawnArgs, input []byte) (*handle.Scope, *Process) {
	s := must(w.registry.Scope("p", w.sandboxOn(must(w.driver.Boot(w.t.Context(), w.spec())))))
	spec := runtimes.Spec{Argv: []string{"cat"}, Dir: "/workspace", Stdin: true}
	return s, must(Spawn(s, must(s.Lookup(abi.Sandbox)), Options{Args: args, Spec: spec, Input: input}))
}

// fork returns a live copy of a scope's sandbox.
func (w world) fork(s *handle.Scope) *handle.Scope {
	handles, memory := w.t.TempDir(), w.t.TempDir()
	w.save(s, handles, memory)
	return w.restore(handles, memory)
}

func (w world) save(s *handle.Scope, handles, memory string) {
	ctx, machine := w.t.Context(), s.Sandbox.Machine.(runtimes.Checkpointer)
	cut := must(w.registry.Cut(ctx, s.Sandbox))
	release := must(machine.Hold(ctx))
	if err := cut.Save(must(savefile.Create(handles))); err != nil {
		w.t.Fatal(err)
	}
	must(machine.Checkpoint(ctx, memory)).Release()
	release()
	cut.Resume()
}

func (w world) restore(handles, memory string) *handle.Scope {
	restored, kinds, file := must(w.driver.Restore(w.t.Context(), w.spec(), memory)), handle.Restorers{}, must(savefile.Open(handles))
	defer file.Close()
	AddRestorers(kinds, restored, share.Account{})
	sb := w.sandboxOn(restored)
	if err := w.registry.Restore(sb, file, handle.RestoreOptions{Kinds: kinds, Wanted: func(string) bool { return true }}); err != nil {
		w.t.Fatal(err)
	}
	restored.CloseRest()
	return must(w.registry.Scope("p", sb))
}

func find[T handle.Resource](s *handle.Scope, h abi.Handle) T {
	_, resource, err := handle.Find[T](s, h)
	return must(resource, err)
}

// take reads and trims a lossless log, until it has size bytes or the log has ended.
func (w world) take(s *handle.Scope, h abi.Handle, size int) (got []byte) {
	log := find[handle.Log](s, h)
	for len(got) < size {
		at, _, _ := log.Span()
		more := must(s.LogCondition(abi.Condition{When: abi.WhenOutput, Handle: h, Offset: at, As: abi.AsRaw}))
		ended := must(s.LogCondition(abi.Condition{When: abi.WhenEnded, Handle: h}))
		must(s.Await(w.t.Context(), []handle.Condition{more, ended}, 0))
		piece, _ := log.Read(at, at+int64(size-len(got)))
		if len(piece) == 0 {
			break
		}
		log.Trim(at + int64(len(piece)))
		got = append(got, piece...)
	}
	return got
}

func numbered(count int) (text []byte) {
	for i := range count {
		text = fmt.Appendln(text, i)
	}
	return text
}

// The window is full at each fork, so a write of output is blocked, and so is one of input.
func TestEachByteOfAProcessIsOnOneSideOfAFork(t *testing.T) {
	input := numbered(100_000)
	for name, open := range map[string]bool{"its only input": false, "queued writes": true} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			s, p := w.startCat(abi.SpawnArgs{Window: 1000, OpenStdin: open}, input)
			if open {
				must(p.Write(nil, abi.WriteArgs{Close: true}))
			}
			var read []byte
			for len(read) < len(input) {
				copied := w.fork(w.fork(s))
				if rest := w.take(copied, p.stdout.Handle, len(input)+1); !bytes.Equal(rest, input[len(read):]) {
					t.Fatalf("a copy from %d went on with %d bytes of %d", len(read), len(rest), len(input)-len(read))
				}
				<-find[*Process](copied, p.Handle()).Ended()
				read = append(read, w.take(s, p.stdout.Handle, 70_001)...)
			}
			if !bytes.Equal(read, input) {
				t.Error("the source's output was harmed")
			}
			<-p.Ended()
			if copied := w.fork(s); !find[*Process](copied, p.Handle()).HasEnded() || copied.Sandbox.Running() != 0 {
				t.Error("an ended process runs in a copy")
			}
		})
	}
}

func TestEachMessageIsWholeOnBothSidesOfAFork(t *testing.T) {
	const count = 40
	w := newWorld(t)
	s, p := w.startCat(abi.SpawnArgs{OpenStdin: true}, nil)
	socket := must(p.Dial(t.Context(), s, must(s.Lookup(p.Handle())), abi.DialArgs{Path: "/echo", Protocol: abi.ProtocolLines})).Handle
	line := func(i int) string { return strings.Repeat(fmt.Sprint(i, " "), 30_000) }
	send := func(s *handle.Scope, text string) {
		if err := must(find[*Socket](s, socket).Queue([]byte(text+"\n"), nil))(); err != nil {
			t.Error(err)
		}
	}
	// check returns how many of the lines come before one that is sent now.
	check := func(s *handle.Scope) (lines int) {
		send(s, "end")
		for {
			must(s.Await(t.Context(), []handle.Condition{must(MessageCondition(s, abi.Condition{Handle: socket}))}, 0))
			for _, message := range must(find[*Socket](s, socket).Take()) {
				if got := string(message[0].Data); got == "end" {
					return lines
				} else if got != line(lines) {
					t.Fatalf("message %d has %d bytes: %.20q", lines, len(got), got)
				}
				lines++
			}
		}
	}
	for i := 0; i < count; i += 4 {
		var sending sync.WaitGroup
		sending.Go(func() {
			for j := range 4 {
				send(s, line(i+j))
			}
		})
		if lines := check(w.fork(s)); lines < i {
			t.Errorf("a copy has %d of the %d messages before it", lines, i)
		}
		sending.Wait()
	}
	if lines := check(s); lines != count {
		t.Errorf("the source has %d messages", lines)
	}
}

// The folder is never written again: what a server has paused, a later one must resume. It has the session "s", with a key, and a cat
// whose window of 4 bytes is full. The cat was given "0123456789", and its socket has echoed "whole\nhal".
func TestFormat1StillRestores(t *testing.T) {
	w := newWorld(t)
	s := w.restore("testdata/format-1", "testdata/format-1")
	h := must(s.NewHolder(1, principal.Server(), 1<<20))
	session := must(h.OpenSession(abi.OpenArgs{Name: "s"}))
	_, socket, err := h.GetKey(abi.KeyArgs{Owner: session.Handle, Key: "socket"})
	if err != nil || string(session.Data) != `{"a":1}` || session.Spawned != 1 {
		t.Fatalf("the session is %+v: %v", session, err)
	}
	p := Of(s.Jobs(must(s.Lookup(session.Handle))))[0]
	reached := must(must(p.Write([]byte("!"), abi.WriteArgs{})).Wait())
	if got := w.take(s, p.stdout.Handle, 11); string(got) != "0123456789!" || reached != 11 || p.label != "cat" {
		t.Errorf("%q printed %q, and has taken %d bytes", p.label, got, reached)
	}
	k := find[*Socket](s, abi.Handle(socket))
	if err := must(k.Queue([]byte("f\n"), nil))(); err != nil {
		t.Fatal(err)
	}
	must(s.Await(t.Context(), []handle.Condition{must(MessageCondition(s, abi.Condition{Handle: abi.Handle(socket), Text: "half"}))}, 0))
	if messages := must(k.Take()); len(messages) != 2 || string(messages[0][0].Data) != "whole" {
		t.Errorf("the socket has %v", messages)
	}
}
