package link

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/runtimes/gvisor/internal/wire"
	"github.com/sandhost/sandhost/workspace"
)

func TestAConnectionLosesNoByteOverManyRestores(t *testing.T) {
	m := boot(t)
	_, address := m.echo("tcp", "127.0.0.1:0")
	conn, err := m.Dial(t.Context(), netip.MustParseAddrPort(address))
	check(t, err)
	all := randomBytes(24 << 20)
	var got []byte
	for unsent := all; len(got) < len(all); {
		written := make(chan int)
		go func() {
			n, _ := conn.Write(unsent)
			written <- n
		}()
		piece := make([]byte, min(1<<20+13, len(all)-len(got)))
		_, err := io.ReadFull(conn, piece)
		check(t, errors.Join(err, conn.SetWriteDeadline(time.Now())))
		got, unsent = append(got, piece...), unsent[<-written:]
		m.hold()
		m.restore()
		conn, err = m.TakeConn(runtimes.IDOf(conn))
		check(t, err)
	}
	if !bytes.Equal(got, all) {
		t.Error("other bytes came back")
	}
}

func TestOutputAndAnExitWaitForTheNextServer(t *testing.T) {
	m, before, release := boot(t), new(output), t.TempDir()+"/release"
	spec := script("echo early; until [ -e "+release+" ]; do sleep 0.01; done; seq 10000; exit 3", before)
	p := m.start(spec, nil)
	eventually(t, "the first line is out", func() bool { return before.String() == "early\n" })
	m.hold()
	check(t, os.WriteFile(release, nil, 0o600))
	eventually(t, "the process has ended", func() bool { return !p.SignalTree(0, "") })
	m.restore()
	m.hold()
	m.restore() // before anybody has taken it
	after := new(output)
	again, err := m.TakeProcess(p.ID(), after, new(output))
	check(t, err)
	if exit := again.Wait(); exit.Code != 3 || before.String() != "early\n" || after.String() != m.run("seq 10000") {
		t.Errorf("ended with %+v, after %d and %d bytes", exit, len(before.String()), len(after.String()))
	}
}

func TestARestoreKeepsPortsAndClosesTheRest(t *testing.T) {
	m, at, dir := boot(t), freePort(t), t.TempDir()
	l, err := m.Listen(t.Context(), at)
	check(t, err)
	old, err := net.Dial("tcp", at.String())
	check(t, err)
	defer old.Close()
	_, err = l.Accept()
	check(t, err)
	go l.Accept() //nolint:errcheck // it ends with its client
	_, err = m.Files(nil).OpenFile(dir+"/open", os.O_CREATE|os.O_WRONLY, 0o700)
	check(t, err)
	_, err = m.Files(nil).Notify(func(workspace.Hint) {})
	check(t, err)
	untaken := m.start(script("exec sleep 600", new(output)), nil)
	m.hold()
	m.restore()

	if _, err := old.Read(make([]byte, 1)); !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("an accepted connection: %v", err)
	}
	early, err := net.Dial("tcp", at.String())
	check(t, err)
	defer early.Close()
	l, err = m.Listen(t.Context(), at)
	check(t, err)
	m.CloseRest()
	if accepted, err := l.Accept(); err != nil || accepted.RemoteAddr().String() != early.LocalAddr().String() {
		t.Errorf("accepted %v, %v", accepted, err)
	}
	if _, err := m.TakeProcess(untaken.ID(), nil, nil); err == nil || strings.Contains(m.run("cat /proc/[0-9]*/comm"), "sleep") {
		t.Error("a process that nobody took lives on")
	}
	// A program cannot be run while it is open for writing.
	check(t, os.WriteFile(dir+"/open", []byte("#!/bin/sh\necho ran"), 0o700))
	eventually(t, "the file is closed", func() bool { return m.run(dir+"/open") == "ran\n" })
}

func TestACheckpointOfAnotherVersionIsRefused(t *testing.T) {
	for _, text := range []string{`{"format":2,"protocol":1,"processes":7}`, `{"format":1,"protocol":99}`, `{}`, `{"format":1,"prot`} {
		dir := t.TempDir()
		check(t, os.WriteFile(filepath.Join(dir, savedFile), []byte(text), 0o600))
		if err := CheckSaved(dir); !errors.Is(err, runtimes.ErrCannotRestore) {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestAnInitOutlivesACallOfANewerServer(t *testing.T) {
	m := boot(t)
	if _, err := callPromptly(m.Client, wire.Op[string, int](255), 0, "new"); !errors.Is(err, errors.ErrUnsupported) || m.run("echo alive") != "alive\n" {
		t.Errorf("got %v", err)
	}
}

func TestAConnectionDuringTheCutGoesToTheNextServer(t *testing.T) {
	m, at, dir := boot(t), freePort(t), t.TempDir()
	l, err := m.Listen(t.Context(), at)
	check(t, err)
	go l.Accept() //nolint:errcheck // it ends with its client
	m.run("true")
	m.hold()
	_, err = m.Cut(t.Context(), dir)
	check(t, err)
	m.Close()
	early, err := net.Dial("tcp", at.String())
	check(t, err)
	defer early.Close()
	m.Client, err = Reattach(t.Context(), m.spare.duplicate(t), dir)
	check(t, err)
	l, err = m.Listen(t.Context(), at)
	check(t, err)
	if accepted, err := l.Accept(); err != nil || accepted.RemoteAddr().String() != early.LocalAddr().String() {
		t.Errorf("accepted %v, %v", accepted, err)
	}
}

func TestFormat1IsKept(t *testing.T) {
	const text = `{"format":1,"protocol":1,"last_id":9,"processes":[{"id":2,"pid":7,"terminal":true,"stderr_first":true,` +
		`"input":{"sent":5,"consumed":4,"ended":true,"refused":true},"stdout":{"consumed":1,"unread":"YQ==","ended":true,"errno":104},"stderr":{"consumed":0}}],` +
		`"connections":[{"id":3,"local":"127.0.0.1:1","remote":"127.0.0.1:2","in":{"consumed":2},"out":{"sent":1,"consumed":1}}],"listeners":[{"id":4,"at":"[::1]:80"}]}`
	dir := t.TempDir()
	check(t, os.WriteFile(filepath.Join(dir, savedFile), []byte(text), 0o600))
	s, err := load(dir)
	check(t, err)
	if again, _ := json.Marshal(s); string(again) != text {
		t.Errorf("it was read as %s", again)
	}
}
