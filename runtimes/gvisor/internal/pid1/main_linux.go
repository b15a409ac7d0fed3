// Package pid1 is the init inside gVisor, which is this binary again. It owns every pipe, terminal,
// socket and open file that the server uses in the sandbox, so all of them are in a checkpoint.
// It serves the calls of package wire on its stdin and stdout, and ends when those do.
package pid1

import (
	"errors"
	"fmt"
	"math"
	"os"
	"os/signal"
	"path"
	"runtime/debug"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes/gvisor/internal/wire"
)

// Name is the base of the argv[0] that makes this program the init.
const Name = "sandhost-gvisor-init"

// Doing this in an init function spares each sandbox the time and memory of
// setting up the server's packages, and works in any program that embeds it.
func init() {
	if len(os.Args) > 0 && path.Base(os.Args[0]) == Name && os.Getpid() == 1 {
		if err := run(); err != nil {
			fmt.Fprintf(os.Stderr, "%s: %v\n", Name, err)
			os.Exit(1)
		}
		os.Exit(0)
	}
}

func run() error {
	unix.Umask(0o022)
	hideMemory()
	// Whatever else the init was started with is not the sandbox's.
	if err := unix.CloseRange(3, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return fmt.Errorf("closing descriptors: %w", err)
	}
	// A collection costs little with so small a heap, and keeps it small.
	debug.SetGCPercent(50)
	// Go has raised this limit. Setting it keeps Go from lowering it again for some of the children.
	var files unix.Rlimit
	if err := errors.Join(unix.Getrlimit(unix.RLIMIT_NOFILE, &files), unix.Setrlimit(unix.RLIMIT_NOFILE, &files)); err != nil {
		return fmt.Errorf("setting the limit on open files: %w", err)
	}
	if err := errors.Join(unix.SetNonblock(0, true), unix.SetNonblock(1, true)); err != nil {
		return fmt.Errorf("opening the link: %w", err)
	}
	site, err := newSite()
	if err != nil {
		return err
	}
	survive(unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGILL, unix.SIGTRAP, unix.SIGABRT, unix.SIGBUS, unix.SIGFPE, unix.SIGSEGV,
		unix.SIGPIPE, unix.SIGTERM, unix.SIGSTKFLT, unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU, unix.SIGSYS)
	s := newServer(wire.New(wire.Init, os.NewFile(0, "link"), os.NewFile(1, "link")), site)
	go s.conn.Run(s.dispatch)
	<-s.conn.Done()
	if err := s.conn.Err(); errors.Is(err, wire.ErrProtocol) {
		return err
	}
	return nil
}

// survive catches the signals that would end or stop the init. Ignoring them would pass on to its children.
func survive(signals ...os.Signal) { signal.Notify(make(chan os.Signal, 1), signals...) }

// hideMemory keeps the sandbox's processes from inspecting the init. A change of ids can undo it.
func hideMemory() { _ = unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) } // cannot fail
