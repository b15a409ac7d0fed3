package local

import (
	"errors"
	"io"
	"net"
	"syscall"
	"testing"

	"github.com/sandhost/sandhost/runtimes"
)

type discardCloser struct{ io.Writer }

func (discardCloser) Close() error { return nil }

func TestAPortOfAnotherProcessIsRefused(t *testing.T) {
	launcher, err := New(Options{NoCgroup: true})
	if err != nil {
		t.Fatal(err)
	}
	defer launcher.Close()
	discard := discardCloser{io.Discard}
	p, err := launcher.Start(runtimes.Spec{Argv: []string{"/bin/cat"}, Dir: "/", Stdin: true, Stdout: discard, Stderr: discard})
	if err != nil {
		t.Fatal(err)
	}
	defer p.Close()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	owner, port := p.(runtimes.PortOwner), listener.Addr().(*net.TCPAddr).AddrPort().Port()
	if err := owner.CheckListener(port); !errors.Is(err, syscall.EPERM) {
		t.Errorf("the test's own port gives %v, want EPERM", err)
	}
	listener.Close()
	if err := owner.CheckListener(port); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("a free port gives %v, want ECONNREFUSED", err)
	}
}
