package drivertest

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/workspace/layer"
)

func testProcess(s subject) {
	b := s.bootNew()
	b.expect("echo a b", 0, "a b\n")
	b.expect("pwd", 0, b.View().Workspace+"\n")
	b.expect("printenv GREETING", 0, "good day\n")
	b.expect("false", 1, "")
	b.expect("cat", 0, "") // without an input it reads EOF
	if b.expect("cat missing", 1, "") == "" {
		s.Error("nothing came on stderr")
	}
}

func testInput(s subject) {
	p, out := s.bootNew().start(s.Context(), "cat")
	send(s.T, p.Input(), "line\n")
	eventually(s.T, "output comes while the process runs", func() bool { return out.String() == "line\n" })
	if err := p.Resize(runtimes.Size{Cols: 80, Rows: 24}); !errors.Is(err, runtimes.ErrNoTerminal) {
		s.Errorf("resizing without a terminal: %v", err)
	}
	check(s.T, p.Input().Close())
	if exit := p.Wait(); exit.Code != 0 {
		s.Errorf("at the end of its input: %+v", exit)
	}
}

func testUser(s subject) {
	b := s.bootNew()
	spec := b.command("pwd")
	spec.User = "no-such-user"
	if _, err := b.Start(s.Context(), spec); !errors.Is(err, runtimes.ErrNoUser) || !strings.Contains(err.Error(), spec.User) {
		s.Errorf("as a stranger: %v", err)
	}
	spec = b.command("pwd")
	spec.User = b.View().User
	p, err := b.Start(s.Context(), spec)
	check(s.T, err)
	defer p.Close()
	if exit := p.Wait(); exit.Code != 0 {
		s.Errorf("as its own user: %+v", exit)
	}
}

func testMissing(s subject) {
	b := s.bootNew()
	elsewhere := b.command("pwd")
	elsewhere.Dir += "/missing"
	for _, spec := range []runtimes.Spec{b.command("no-such-program"), elsewhere} {
		if _, err := b.Start(s.Context(), spec); !errors.Is(err, fs.ErrNotExist) {
			s.Errorf("%s in %s: %v", spec.Argv, spec.Dir, err)
		}
	}
}

func testSignal(s subject) {
	b := s.bootNew()
	for sig, end := range map[syscall.Signal]func(runtimes.Process){
		syscall.SIGTERM: func(p runtimes.Process) { runtimes.Stop(p, syscall.SIGTERM, "", patience) },
		syscall.SIGKILL: runtimes.Process.Close,
	} {
		p, _ := b.start(s.Context(), "sleep 600")
		if !p.SignalTree(0, "") {
			s.Error("the tree of a running process is empty")
		}
		end(p)
		if exit := p.Wait(); exit.Signal != sig || exit.Code != 128+int(sig) {
			s.Errorf("after %v: %+v", sig, exit)
		}
	}
}

func testFiles(s subject) {
	b := s.bootNew()
	view := b.View()
	for _, folder := range []string{view.Home, view.Workspace, view.Scratch} {
		if info, err := view.FS.Stat(folder); err != nil || !info.IsDir() {
			s.Errorf("%q is no folder: %v", folder, err)
		}
	}
	if view.User == "" {
		s.Error("the view names no user")
	}
	check(s.T, b.write("dir/in", "from outside"))
	b.expect("cat dir/in", 0, "from outside")
	p, _ := b.start(s.Context(), "tee dir/out")
	send(s.T, p.Input(), "from inside")
	check(s.T, p.Input().Close())
	if exit, got := p.Wait(), b.read("dir/out"); got != "from inside" {
		s.Errorf("the file holds %q after %+v", got, exit)
	}
}

func testShared(s subject) {
	spec := s.spec()
	spec.Shared, spec.CountShared = s.tempDir(), true
	check(s.T, os.WriteFile(filepath.Join(spec.Shared, "in"), []byte("the host's"), 0o644))
	b := s.boot(s.Context(), spec)
	b.expect("cat in", 0, "the host's")
	check(s.T, b.write("out", "the sandbox's"))
	if got, err := os.ReadFile(filepath.Join(spec.Shared, "out")); string(got) != "the sandbox's" {
		s.Errorf("the host reads %q, %v", got, err)
	}
}

func testDial(s subject) {
	b := s.bootNew()
	if s.level.Emulated {
		if _, err := b.Dial(s.Context(), loopback(ownPort)); !errors.Is(err, errors.ErrUnsupported) {
			s.Errorf("an emulated machine: %v", err)
		}
		return
	}
	listeners := b.View().Listeners
	if s.level.Unconfined { // its loopback is the host's
		l, err := net.Listen("tcp", "127.0.0.1:0")
		check(s.T, err)
		listeners = []net.Listener{l}
	}
	if len(listeners) == 0 {
		s.Fatal("the view has no listener")
	}
	var served sync.WaitGroup
	for _, l := range listeners {
		served.Go(func() {
			if conn, err := l.Accept(); err == nil {
				_, _ = io.WriteString(conn, "hello") // the reader reports a failure
				_ = conn.Close()
			}
		})
	}
	to := loopback(listeners[0].Addr().(*net.TCPAddr).Port)
	conn, err := b.Dial(s.Context(), to)
	check(s.T, err)
	defer conn.Close()
	if got, err := io.ReadAll(conn); string(got) != "hello" {
		s.Errorf("read %q, %v", got, err)
	}
	for _, l := range listeners {
		check(s.T, l.Close())
	}
	served.Wait()
	if _, err := b.Dial(s.Context(), to); !errors.Is(err, syscall.ECONNREFUSED) {
		s.Errorf("where nothing listens: %v", err)
	}
}

func testFreeze(s subject) {
	spec := s.spec()
	b := s.boot(s.Context(), spec)
	if s.level.Unconfined {
		if _, err := b.Freeze(s.Context()); !errors.Is(err, errors.ErrUnsupported) {
			s.Errorf("an unconfined machine: %v", err)
		}
		return
	}
	inStore := func(name string) string {
		text, _ := os.ReadFile(filepath.Join(spec.Store, runtimes.FilesDir, spec.Workspace, name)) // it may not be there yet
		return string(text)
	}
	p, _ := b.start(s.Context(), "tee log")
	send(s.T, p.Input(), "before\n")
	eventually(s.T, "the store has the first line", func() bool { return inStore("log") == "before\n" })

	frozen, err := b.Freeze(s.Context())
	check(s.T, err)
	writes := make(chan error, 2)
	go func() {
		_, err := io.WriteString(p.Input(), "after\n")
		writes <- err
	}()
	go func() { writes <- b.write("other", "after") }()
	time.Sleep(200 * time.Millisecond) // nothing must happen, so there is no event to wait for
	if log, other := inStore("log"), inStore("other"); log != "before\n" || other != "" {
		s.Errorf("while frozen, the files became %q and %q", log, other)
	}
	frozen.Release()
	check(s.T, errors.Join(<-writes, <-writes))
	eventually(s.T, "both writes go on", func() bool { return inStore("log") == "before\nafter\n" && inStore("other") == "after" })
}

func testStore(s subject) {
	spec := s.spec()
	first := s.boot(s.Context(), spec)
	check(s.T, first.write("kept", "text"))
	s.bootNew().expect("cat kept", 1, "")
	first.stop()
	s.boot(s.Context(), spec).expect("cat kept", 0, "text")
}

// capture copies the store of a frozen machine, and returns the new layer.
func (s subject) capture(spec runtimes.BootSpec, frozen runtimes.Frozen) string {
	open := func(name string) layer.FD {
		fd, err := layer.Open(name)
		check(s.T, err)
		s.Cleanup(func() { _ = syscall.Close(int(fd)) })
		return fd
	}
	captured := filepath.Join(s.tempDir(), "layer")
	check(s.T, errors.Join(os.Mkdir(captured, 0o755), s.driver.Layers().Give(captured)))
	index, err := os.Create(captured + ".index")
	check(s.T, err)
	defer index.Close()
	job := layer.Job{Kind: layer.Capture, Target: open(captured), Index: layer.FD(index.Fd())}
	job.Source.Layers = []layer.FD{open(filepath.Join(spec.Store, runtimes.FilesDir))}
	job.Source.Skip = frozen.MountPoints
	if _, err = s.driver.Layers().Run(s.Context(), &job); err != nil {
		s.Errorf("capturing the store: %v", err) // the caller has yet to release the machine
	}
	return captured
}

func testLayers(s subject) {
	spec := s.spec()
	source := s.boot(s.Context(), spec)
	check(s.T, source.write("file", "captured"))
	frozen, err := source.Freeze(s.Context())
	check(s.T, err)
	captured := s.capture(spec, frozen)
	frozen.Release()

	// The second fork finds the layer as it was before the first wrote over it.
	for range 2 {
		forked := s.spec()
		forked.Layers = []string{captured}
		fork := s.boot(s.Context(), forked)
		fork.expect("cat file", 0, "captured")
		check(s.T, fork.write("file", "changed"))
		fork.expect("cat file", 0, "changed")
	}
	source.expect("cat file", 0, "captured")
}

// expectRefusals checks that each method that takes a context, and that the level has, fails with want.
func (s subject) expectRefusals(ctx context.Context, b box, want error) {
	s.Helper()
	errs := map[string]error{}
	_, errs["Start"] = b.Start(ctx, b.command("pwd"))
	if !s.level.Emulated {
		// An unconfined machine that failed to refuse must reach nothing but this test.
		l, err := net.Listen("tcp", "127.0.0.1:0")
		check(s.T, err)
		defer l.Close()
		_, errs["Dial"] = b.Dial(ctx, loopback(l.Addr().(*net.TCPAddr).Port))
	}
	if !s.level.Unconfined {
		_, errs["Freeze"] = b.Freeze(ctx)
	}
	for method, err := range errs {
		if !errors.Is(err, want) {
			s.Errorf("%s: got %v, want %v", method, err, want)
		}
	}
}

func testClosed(s subject) {
	b := s.bootNew()
	check(s.T, runtimes.CheckRunning(s.Context(), b))
	b.stop()
	select {
	case <-b.Done():
	default:
		s.Error("Done is open after Close")
	}
	s.expectRefusals(s.Context(), b, runtimes.ErrStopped)
}

func testCancelled(s subject) {
	cause := errors.New("the caller has gone")
	ctx, cancel := context.WithCancelCause(s.Context())
	cancel(cause)
	spec := s.spec()
	if _, err := s.driver.Boot(ctx, spec); !errors.Is(err, cause) {
		s.Errorf("Boot: %v", err)
	}
	if _, err := os.Stat(spec.Store); err == nil {
		s.Error("the refused boot has made a store")
	}
	b := s.bootNew()
	s.expectRefusals(ctx, b, cause)
	b.expect("echo unharmed", 0, "unharmed\n")
}

func testOutlives(s subject) {
	ctx, cancel := context.WithCancel(s.Context())
	b := s.boot(ctx, s.spec())
	p, out := b.start(ctx, "cat")
	cancel()
	b.expect("echo alive", 0, "alive\n")
	send(s.T, p.Input(), "alive\n")
	eventually(s.T, "the process answers", func() bool { return out.String() == "alive\n" })
}
