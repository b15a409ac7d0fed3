package client

import (
	"io"
	"os"
	"reflect"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/term"
)

// terminal is a run of the client on a PTY, all of whose output counts as stdout.
type terminal struct {
	*process
	keyboard *os.File
	before   *term.State
}

func (u *user) onTerminal(args ...string) *terminal {
	u.t.Helper()
	keyboard, device, err := pty.Open()
	if err != nil {
		u.t.Fatal(err)
	}
	u.t.Cleanup(func() { _, _ = device.Close(), keyboard.Close() })
	tty := &terminal{process: u.command(args...), keyboard: keyboard}
	tty.resize(90, 30)
	tty.before = tty.modes(u.t)
	tty.Stdin, tty.Stdout, tty.Stderr = device, device, device
	tty.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	tty.start()
	go func() { _, _ = io.Copy(&tty.stdout, keyboard) }()
	return tty
}

func (tty *terminal) modes(t *testing.T) *term.State {
	t.Helper()
	state, err := term.GetState(int(tty.keyboard.Fd()))
	if err != nil {
		t.Fatal(err)
	}
	return state
}

func (tty *terminal) wantRestored() {
	tty.t.Helper()
	if after := tty.modes(tty.t); !reflect.DeepEqual(after, tty.before) {
		tty.t.Errorf("the terminal's modes went from %v to %v", tty.before, after)
	}
}

func (tty *terminal) resize(cols, rows uint16) {
	tty.t.Helper()
	if err := pty.Setsize(tty.keyboard, &pty.Winsize{Cols: cols, Rows: rows}); err != nil {
		tty.t.Fatal(err)
	}
}

func (tty *terminal) press(keys string) {
	tty.t.Helper()
	if _, err := io.WriteString(tty.keyboard, keys); err != nil {
		tty.t.Fatal(err)
	}
}

func (tty *terminal) await(text string) {
	tty.t.Helper()
	tty.stdout.await(tty.t, text)
}
