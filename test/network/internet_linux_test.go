package network_test

import (
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/sandhost/sandhost/test/harness"
)

type J = harness.J

// Every name below example.com leads to publicIPv4, but for missing and inner.
const (
	allowed, other          = "allowed.example.com", "other.example.com"
	missing, inner          = "missing.example.com", "inner.example.com"
	publicIPv4, privateIPv4 = "11.22.33.44", "10.9.8.7"
	publicIPv6              = "2a00:1:2::3"
)

// internet is a name server, web servers on ports 80 and 443, and on port 25 a server
// that greets, reads to the end, and then says how much it read.
type internet struct {
	certificate string
	lookedUp    sync.Map
}

func listen(t *testing.T, port int) net.Listener {
	t.Helper()
	l, err := net.Listen("tcp", fmt.Sprintf(":%d", port))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	return l
}

func serveTCP(t *testing.T, port int, serve func(*net.TCPConn)) {
	t.Helper()
	l := listen(t, port)
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			go func() {
				defer conn.Close()
				serve(conn.(*net.TCPConn))
			}()
		}
	}()
}

func serveHTTP(t *testing.T, port int, handler http.HandlerFunc) *httptest.Server {
	t.Helper()
	server := &httptest.Server{Listener: listen(t, port), Config: &http.Server{Handler: handler}}
	if port == 443 {
		server.StartTLS()
	} else {
		server.Start()
	}
	t.Cleanup(server.Close)
	return server
}

func startInternet(t *testing.T) *internet {
	t.Helper()
	needIsolation(t)
	harness.Need(t, "curl", "python3")
	web := func(w http.ResponseWriter, r *http.Request) {
		switch {
		case strings.HasSuffix(r.URL.Path, ".pom"):
			fmt.Fprint(w, parentPOM)
		case r.URL.Path == "/":
			fmt.Fprint(w, "hello from ", r.Host)
		default:
			http.NotFound(w, r)
		}
	}
	serveHTTP(t, 80, web)
	n := &internet{certificate: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: serveHTTP(t, 443, web).Certificate().Raw}))}
	serveTCP(t, 25, func(conn *net.TCPConn) {
		fmt.Fprintln(conn, "ready")
		count, _ := io.Copy(io.Discard, conn)
		fmt.Fprintln(conn, count)
	})
	socket, err := net.ListenPacket("udp", "127.0.0.1:53")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { socket.Close() })
	go n.serveNames(socket)
	return n
}

func (n *internet) serveNames(socket net.PacketConn) {
	buffer := make([]byte, 1500)
	for {
		size, from, err := socket.ReadFrom(buffer)
		if err != nil {
			return
		}
		var m dnsmessage.Message
		if m.Unpack(buffer[:size]) != nil || len(m.Questions) != 1 {
			continue
		}
		q := m.Questions[0]
		name, address := strings.TrimSuffix(q.Name.String(), "."), publicIPv4
		n.lookedUp.Store(name, true)
		if m.Response, m.RecursionAvailable, m.Additionals = true, true, nil; name == inner {
			address = privateIPv4
		}
		if name == missing || !strings.HasSuffix(name, ".example.com") {
			m.RCode = dnsmessage.RCodeNameError
		} else if q.Type == dnsmessage.TypeA {
			m.Answers = []dnsmessage.Resource{{Header: dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class}, Body: &dnsmessage.AResource{A: [4]byte(net.ParseIP(address).To4())}}}
		}
		reply, _ := m.Pack()
		_, _ = socket.WriteTo(reply, from)
	}
}

// box is a sandbox of a server.
type box struct {
	*harness.Server
	id string
}

func create(t *testing.T, s *harness.Server, body J) box {
	t.Helper()
	r := s.Post(t, "/v1/sandboxes", body).OK()
	if t.Failed() {
		t.FailNow()
	}
	b := box{s, r.Text("data.id")}
	b.put(t, "/tmp/dial.py", dialer)
	return b
}

func allowing(entries ...string) J { return J{"network": J{"allow": entries}} }

func (b box) record() string { return "/v1/sandboxes/" + b.id }

func (b box) put(t *testing.T, path, content string) {
	t.Helper()
	b.Post(t, "/sandboxes/"+b.id+"/v1/file/write", J{"file": path, "content": content}).OK()
}

// run runs a command with the sandbox's own variables, and returns all that it printed.
func (b box) run(t *testing.T, format string, args ...any) (output string, code int) {
	t.Helper()
	r := b.Post(t, "/sandboxes/"+b.id+"/v1/bash/exec", J{"command": "{ " + fmt.Sprintf(format, args...) + "\n} 2>&1", "timeout": 110}).OK(J{"status": "completed"})
	return strings.TrimSpace(r.Text("data.stdout")), r.Int("data.exit_code")
}

func (b box) prints(t *testing.T, want, format string, args ...any) {
	t.Helper()
	if got, _ := b.run(t, format, args...); got != want {
		t.Errorf("%s\nprinted %q\n   want %q", fmt.Sprintf(format, args...), got, want)
	}
}

// fails asserts that a command fails, and that it says why.
func (b box) fails(t *testing.T, why, format string, args ...any) {
	t.Helper()
	if got, code := b.run(t, format, args...); code == 0 || !strings.Contains(got, why) {
		t.Errorf("%s\nended with %d and printed %q\nwant a failure with %q", fmt.Sprintf(format, args...), code, got, why)
	}
}

// dialer talks to the server of port 25, and prints how far it got.
const dialer = `import socket, sys
try:
    s = socket.create_connection((sys.argv[1], int(sys.argv[2])))
except socket.gaierror as e:
    sys.exit("no such name" if e.errno == socket.EAI_NONAME else e)
except ConnectionRefusedError:
    sys.exit("refused")
except ConnectionResetError:
    sys.exit("reset")
try:
    lines = s.makefile()
    greeting = lines.readline().strip()
    s.sendall(b"x" * 300000)
    s.shutdown(socket.SHUT_WR)
    print(greeting, lines.readline().strip())
except ConnectionError:
    sys.exit("reset")
`

// The outcomes of [box.dials].
const (
	reached    = "ready 300000"
	noSuchName = "no such name"
	refused    = "refused"
	reset      = "reset"
)

func (b box) dials(t *testing.T, want, host string, port int) {
	t.Helper()
	b.prints(t, want, "python3 /tmp/dial.py %s %d", host, port)
}

func (b box) addressOf(t *testing.T, name string) string {
	t.Helper()
	output, code := b.run(t, "getent ahostsv4 %s", name)
	if code != 0 {
		t.Fatalf("%s has no address: %s", name, output)
	}
	return strings.Fields(output)[0]
}

func parallel(t *testing.T, name string, test func(t *testing.T)) {
	t.Helper()
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		test(t)
	})
}
