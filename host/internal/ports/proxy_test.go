package ports

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/fleet"
	"github.com/sandhost/sandhost/host/internal/sandbox"
	"github.com/sandhost/sandhost/host/internal/share"
	"github.com/sandhost/sandhost/runtimes"
)

// memoryNetwork is a sandbox's network in which only port 3000 listens. It opens no socket.
type memoryNetwork struct {
	runtimes.Machine
	conns chan net.Conn
	close func()
}

func (*memoryNetwork) Addr() net.Addr { return &net.TCPAddr{Port: 3000} }
func (n *memoryNetwork) Close() error { n.close(); return nil }

func (n *memoryNetwork) Dial(_ context.Context, to netip.AddrPort) (net.Conn, error) {
	if to.Port() != 3000 {
		return nil, syscall.ECONNREFUSED
	}
	near, far := net.Pipe()
	n.conns <- far
	return near, nil
}

func (n *memoryNetwork) Accept() (net.Conn, error) {
	if conn, open := <-n.conns; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

// world is a proxy with a fake [Fleet] of one sandbox, sb-1.
type world struct {
	t       *testing.T
	proxy   *Proxy
	sandbox *sandbox.Sandbox
	key     *fleet.PortKey
	revoke  context.CancelFunc
	// wakes counts the uses of the sandbox, and leases those that have not ended.
	wakes, leases atomic.Int64
}

func (*world) PublicID(id string) string { return id }

func (w *world) Use(string, bool) (*sandbox.Sandbox, func(), error) {
	w.wakes.Add(1)
	w.leases.Add(1)
	return w.sandbox, func() { w.leases.Add(-1) }, nil
}

func (*world) PortAccess(id string) (*fleet.PortAccess, error) {
	return nil, abi.Errorf(abi.CodeNotFound, "there is no sandbox %q", id)
}

func (*world) SandboxOf(string) string { return "" }

func (*world) Signer(string, func(string) bool) string { return "" }

func (w *world) PortKey(id string, _ bool) (*fleet.PortKey, error) {
	if id != w.sandbox.ID {
		return nil, abi.Errorf(abi.CodeNotFound, "there is no sandbox %q", id)
	} else if w.key == nil {
		w.key = &fleet.PortKey{Secret: []byte(rand.Text())}
		w.key.Revoked, w.revoke = context.WithCancel(w.t.Context())
	}
	return w.key, nil
}

func (w *world) RevokePorts(string) error {
	w.revoke()
	w.key = nil
	return nil
}

// seen is a request as the program on port 3000 has got it.
type seen struct {
	URI    string
	Header http.Header
}

func program(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/hang" {
		<-r.Context().Done()
		return
	}
	w.Header().Set("Set-Cookie", "theirs=1; Domain=localhost")
	w.Header().Set("Clear-Site-Data", `"*"`)
	w.Header().Set("Location", "/next")
	_ = json.NewEncoder(w).Encode(seen{r.RequestURI, r.Header}) // the test reports a broken reply
}

// inWorld runs a test on a fake clock.
func inWorld(t *testing.T, test func(*testing.T, *world)) {
	synctest.Test(t, func(t *testing.T) {
		network := &memoryNetwork{conns: make(chan net.Conn)}
		network.close = sync.OnceFunc(func() { close(network.conns) })
		server := &http.Server{Handler: http.HandlerFunc(program)}
		go func() { _ = server.Serve(network) }() // ends when it is closed
		defer server.Close()

		w, loopback := &world{t: t, sandbox: &sandbox.Sandbox{ID: "sb-1", Machine: network}}, net.IPv4(127, 0, 0, 1)
		w.proxy = New(Options{
			Config: config.Ports{Enabled: true, URLLifetime: config.Duration(time.Hour), MaxConnections: 2},
			Fleet:  w, Log: slog.New(slog.DiscardHandler), All: share.New(100),
			API: &net.TCPAddr{IP: loopback, Port: 8080}, Second: &net.TCPAddr{IP: loopback, Port: 8081},
			RemoveTokens: func(r *http.Request) { r.Header.Del("Authorization") },
			Relay:        func(*http.Request, string) (func(http.ResponseWriter) error, error) { return nil, nil },
			Service: func(_ context.Context, _ *sandbox.Sandbox, name string) (Backend, error) {
				return Backend{Port: 3000, Header: http.Header{"X-Service": {name}}}, nil
			},
		})
		defer w.proxy.transport.CloseIdleConnections()
		test(t, w)
		if synctest.Wait(); w.leases.Load() != 0 || w.proxy.All.Used() != 0 {
			t.Errorf("%d leases and %d connections are still held", w.leases.Load(), w.proxy.All.Used())
		}
	})
}

func (w *world) link(name string) string {
	link, err := w.proxy.Link(w.sandbox, name, "", 0)
	if err != nil {
		w.t.Fatal(err)
	}
	return link.URL
}

// get serves a request as the second listener does, and checks the reply. Headers are names and values in turn.
func (w *world) get(address string, status int, text string, headers ...string) *httptest.ResponseRecorder {
	w.t.Helper()
	r, got := httptest.NewRequest(http.MethodGet, address, nil), httptest.NewRecorder()
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	if target, ok := w.proxy.TargetOf(r, true); ok {
		w.proxy.Serve(got, r, target)
	} else {
		Refuse(got, r)
	}
	if got.Code != status || !strings.Contains(got.Body.String(), text) {
		w.t.Errorf("%s: got %d %s, want %d with %q", address, got.Code, got.Body, status, text)
	}
	return got
}

func TestAURLReachesItsPortWithoutOurCredentials(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		link := w.link("3000")
		got := w.get(link+"a%2Fb?q=1", 200, "", "Authorization", "Bearer x", "Cookie", "neighbour=1", "Referer", link)
		var request seen
		if err := json.Unmarshal(got.Body.Bytes(), &request); err != nil || request.URI != "/a%2Fb?q=1" {
			t.Fatalf("the program saw %+v (%v)", request, err)
		}
		for _, name := range []string{"Authorization", "Cookie", "Referer"} {
			if request.Header.Get(name) != "" {
				t.Errorf("the program got the header %s", name)
			}
		}
		for name, want := range map[string]string{
			"Set-Cookie": "", "Clear-Site-Data": "", "Content-Security-Policy": sharedPolicy, "Referrer-Policy": "no-referrer", "Location": link + "next",
		} {
			if value := got.Header().Get(name); value != want {
				t.Errorf("the reply's %s is %q, want %q", name, value, want)
			}
		}
		w.get(w.link("editor"), 200, `"X-Service":["editor"]`)
		w.get(w.link("3001"), 502, "nothing listens on port 3001")
	})
}

func TestAWrongURLWakesNothing(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		link := w.link("3000")
		w.get("http://127.0.0.1:8081/", 403, errNoToken.Error())
		w.get("http://sb-1--3000.localhost:8081/", 403, errNoToken.Error())
		w.get(strings.Replace(link, "--3000", "--3001", 1), 403, errBadToken.Error())
		w.get(strings.Replace(link, "sb-1", "sb-2", 1), 403, errBadToken.Error())
		w.get(strings.Replace(link, "127.0.0.1", "sb-1--3001.localhost", 1), 403, errBadToken.Error())
		time.Sleep(time.Hour)
		w.get(link, 403, errExpired.Error())
		if w.wakes.Load() != 0 {
			t.Error("the sandbox was woken")
		}
	})
}

func TestLinksThatAreRefused(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		for name, lifetime := range map[string]time.Duration{"8080": 0, "8081": 0, "3000": time.Hour + time.Second} {
			if _, err := w.proxy.Link(w.sandbox, name, "", lifetime); abi.CodeOf(err) != abi.CodeDenied {
				t.Errorf("port %s for %v: %v", name, lifetime, err)
			}
		}
	})
}

func TestABrowserTradesTheTokenForACookie(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		const origin = "http://sb-1--3000.localhost:8081"
		moved := w.get(w.link("3000")+"page", 302, "", "Sec-Fetch-Mode", "navigate").Header().Get("Location")
		traded := w.get(moved, 302, "", "Sec-Fetch-Mode", "navigate").Header()
		if traded.Get("Location") != origin+"/page" {
			t.Fatalf("the browser went by %s to %s", moved, traded.Get("Location"))
		}
		cookie, _, _ := strings.Cut(traded.Get("Set-Cookie"), ";")
		got := w.get(origin+"/page", 200, `"Cookie":["own=1"]`, "Cookie", cookie+"; own=1", "Sec-Fetch-Site", "same-origin")
		if set := got.Header().Get("Set-Cookie"); set != "theirs=1" {
			t.Errorf("the program set the cookie %q", set)
		}
		w.get(origin+"/page", 403, errForeignPage.Error(), "Cookie", cookie, "Sec-Fetch-Site", "same-site")
		w.get("http://sb-1--3001.localhost:8081/", 403, errBadToken.Error(), "Cookie", cookie)
	})
}

func TestOpenRequestsAreBoundedAndEndWithTheirURL(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		link := w.link("3000")
		for range w.proxy.Config.MaxConnections {
			go w.get(link+"hang", 403, errBadToken.Error())
			synctest.Wait()
		}
		w.get(link, 429, "ports.max_connections")
		if err := w.RevokePorts("sb-1"); err != nil {
			t.Fatal(err)
		}
		synctest.Wait()
		w.get(link, 403, errBadToken.Error())
		w.get(w.link("3000"), 200, "")
		w.get(w.link("3000")+"hang", 403, errExpired.Error()) // after an hour on the fake clock
	})
}
