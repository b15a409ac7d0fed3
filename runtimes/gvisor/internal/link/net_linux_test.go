package link

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"net/netip"
	"syscall"
	"testing"

	"golang.org/x/net/nettest"
)

// freePort returns a loopback address on which nothing listens.
func freePort(t *testing.T) netip.AddrPort {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer l.Close()
	return l.Addr().(*net.TCPAddr).AddrPort()
}

func TestConnectionsKeepTheContractOfPackageNet(t *testing.T) {
	m, at := boot(t), freePort(t)
	l, err := m.Listen(t.Context(), at)
	check(t, err)
	nettest.TestConn(t, func() (dialled, accepted net.Conn, stop func(), err error) {
		if dialled, err = m.Dial(t.Context(), at); err == nil {
			accepted, err = l.Accept()
		}
		return dialled, accepted, func() { _, _ = dialled.Close(), accepted.Close() }, err
	})
	check(t, l.Close())
	if _, err := l.Accept(); !errors.Is(err, net.ErrClosed) {
		t.Errorf("accepting after Close: %v", err)
	}
	if _, err := m.Dial(t.Context(), at); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("dialling after Close: %v", err)
	}
}

func randomBytes(size int) []byte {
	data := make([]byte, size)
	rand.Read(data)
	return data
}

func TestOnlyATreeOwnsItsSockets(t *testing.T) {
	m := boot(t)
	onPath, path := m.echo("unix", t.TempDir()+"/socket")
	onPort, address := m.echo("tcp", "127.0.0.1:0")
	port := netip.MustParseAddrPort(address).Port()
	check(t, onPort.CheckListener(port))
	_, err := onPort.Dial(t.Context(), path)
	if !errors.Is(err, syscall.EPERM) || !errors.Is(onPath.CheckListener(port), syscall.EPERM) {
		t.Errorf("another tree's socket: %v; its port: %v", err, onPath.CheckListener(port))
	}
	conn, err := onPath.Dial(t.Context(), path)
	check(t, err)
	sent := randomBytes(5 << 20)
	go func() {
		_, _ = conn.Write(sent)
		_ = conn.(interface{ CloseWrite() error }).CloseWrite()
	}()
	if got, err := io.ReadAll(conn); err != nil || !bytes.Equal(got, sent) {
		t.Errorf("%d bytes of %d came back, with %v", len(got), len(sent), err)
	}
}
