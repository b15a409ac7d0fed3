package virtual_test

import (
	"errors"
	"io"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/runtimes/virtual"
	"github.com/sandhost/sandhost/runtimes/vsh"
)

func TestInputIsUsableAfterADeadline(t *testing.T) {
	shell, err := vsh.New(vsh.Options{})
	if err != nil {
		t.Fatal(err)
	}
	out, sink := io.Pipe()
	// It reads nothing until its first line is taken.
	p, err := virtual.Launcher{Shell: shell}.Start(runtimes.Spec{Argv: []string{"/bin/bash", "-c", "echo; wc -c"}, Stdin: true, Stdout: sink})
	if err != nil {
		t.Fatal(err)
	}
	defer p.Close()
	_ = p.Input().SetWriteDeadline(time.Now().Add(50 * time.Millisecond))
	n, err := p.Input().Write(make([]byte, 1<<20))
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("wrote %d, %v", n, err)
	}
	_ = p.Input().SetWriteDeadline(time.Time{})
	go func() {
		_, _ = p.Input().Write([]byte("more"))
		_ = p.Input().Close()
	}()
	if got, _ := io.ReadAll(out); strings.TrimSpace(string(got)) != strconv.Itoa(n+len("more")) {
		t.Errorf("after %d bytes and 4 more, it counted %q", n, got)
	}
}
