package local

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes"
)

// stdio is the pipes or the terminal of one process.
type stdio struct {
	child     [3]*os.File
	childOwns []*os.File // the ends to close here once the child has them
	input     runtimes.Input
	outputs   []*os.File // stdout, then stderr unless it is a terminal
	terminal  *os.File
	pumps     []*pump
}

func openStdio(spec runtimes.Spec, site Site) (*stdio, error) {
	s := &stdio{}
	var err error
	if spec.Terminal != nil {
		err = s.openTerminal(site, *spec.Terminal)
	} else {
		err = s.openPipes(spec.Stdin)
	}
	if err != nil {
		s.closeChildEnds()
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *stdio) openPipes(stdin bool) error {
	for fd := range 3 {
		if fd == 0 && !stdin {
			continue
		}
		r, w, err := pipe(fd == 0)
		if err != nil {
			return fmt.Errorf("making a pipe: %w", err)
		}
		if fd == 0 {
			s.child[fd], s.input = r, w
		} else {
			s.child[fd], s.outputs = w, append(s.outputs, r)
		}
		s.childOwns = append(s.childOwns, s.child[fd])
	}
	return nil
}

func (s *stdio) openTerminal(site Site, size runtimes.Size) error {
	blocking, tty, err := site.OpenTerminal()
	if err != nil {
		return fmt.Errorf("opening a terminal: %w", err)
	}
	defer blocking.Close()
	s.child, s.childOwns = [3]*os.File{tty, tty, tty}, []*os.File{tty}

	// Only a file that starts out non-blocking gets deadlines from package os.
	fd, err := unix.FcntlInt(blocking.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err == nil {
		err = unix.SetNonblock(fd, true)
	}
	if err != nil {
		return fmt.Errorf("opening a terminal: %w", err)
	}
	s.terminal = os.NewFile(uintptr(fd), "terminal")
	s.input, s.outputs = terminalInput{s.terminal}, []*os.File{s.terminal}
	return s.resize(size)
}

func (s *stdio) closeChildEnds() {
	for _, f := range s.childOwns {
		_ = f.Close()
	}
}

func (s *stdio) startPumps(spec runtimes.Spec) {
	if s.terminal != nil {
		s.pumps = []*pump{startPump(s.terminal, spec.Stdout, nil)}
		_ = spec.Stderr.Close()
		return
	}
	stderr := startPump(s.outputs[1], spec.Stderr, nil)
	var first *pump
	if spec.StderrFirst {
		first = stderr
	}
	s.pumps = []*pump{startPump(s.outputs[0], spec.Stdout, first), stderr}
}

// flush is for when the process has ended. It returns once all that the
// process wrote is delivered.
func (s *stdio) flush() {
	if s.terminal == nil && s.input != nil {
		_ = s.input.Close() // it may be closed already
	}
	for _, p := range s.pumps {
		p.flush()
	}
}

func (s *stdio) close() {
	if s.terminal == nil && s.input != nil {
		_ = s.input.Close() // it may be closed already
	}
	for _, f := range s.outputs {
		_ = f.Close() // its pump may have closed it
	}
}

func (s *stdio) control(do func(fd int) error) error {
	if s.terminal == nil {
		return runtimes.ErrNoTerminal
	}
	conn, err := s.terminal.SyscallConn()
	if err != nil {
		return err
	}
	if closed := conn.Control(func(fd uintptr) { err = do(int(fd)) }); closed != nil {
		return closed
	}
	return err
}

func (s *stdio) resize(size runtimes.Size) error {
	return s.control(func(fd int) error {
		return unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Col: uint16(size.Cols), Row: uint16(size.Rows)})
	})
}

// foreground returns the terminal's foreground process group, or 0.
func (s *stdio) foreground() (group int) {
	_ = s.control(func(fd int) (err error) { // without a terminal there is none
		group, err = unix.IoctlGetInt(fd, unix.TIOCGPGRP)
		return err
	})
	return group
}

type terminalInput struct{ *os.File }

func (t terminalInput) Close() error {
	_, err := t.Write([]byte{0x04})
	return err
}
