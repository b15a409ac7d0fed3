package egress

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
)

// upstreamProxy wants the user "me" with the password "pw". It echoes in a
// tunnel, after a greeting that names the target.
func upstreamProxy(w http.ResponseWriter, r *http.Request) {
	switch {
	case r.Header.Get("Proxy-Authorization") != "Basic bWU6cHc=":
		http.Error(w, r.Header.Get("Proxy-Authorization"), http.StatusProxyAuthRequired)
	case r.Method == http.MethodConnect:
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		fmt.Fprintf(conn, "HTTP/1.1 200 OK\r\n\r\n%s", r.Host)
		echo(conn)
	default:
		fmt.Fprint(w, "relayed ", r.RequestURI)
	}
}

func wantGreeting(t *testing.T, w *world, to string) {
	t.Helper()
	conn, status := w.connect(to, "")
	got := make([]byte, len(to))
	if _, err := io.ReadFull(conn, got); err != nil || string(got) != to || !alive(conn) {
		t.Errorf("%s: %q, %v", status, got, err)
	}
}

func TestUpstreamProxy(t *testing.T) {
	for _, scheme := range []string{"http", "https"} {
		w := newWorld(t, Policy{Mode: Public}, "all_proxy="+scheme+"://me:pw@example.com:3128", "NO_PROXY=other.test")
		w.serve("example.com:3128", scheme == "https", upstreamProxy)
		w.serve(site+":80", false, describe)
		w.wantGet("http://example.com/a", "relayed http://example.com/a", "lookup example.com, dial example.com:3128")
		w.wantGet("http://unknown.test/", "relayed http://unknown.test/", "lookup unknown.test, dial example.com:3128")
		w.wantGet("http://db.test/", "403", "lookup db.test")
		w.wantGet("http://other.test/", "GET other.test / [] []", "lookup other.test, dial "+site+":80")
		wantGreeting(t, w, "example.com:22")

		if _, err := io.ReadFull(w.carry("example.com:22"), make([]byte, len("example.com:22"))); err != nil {
			t.Error(err)
		}
		direct := &http.Transport{DialContext: func(_ context.Context, _, to string) (net.Conn, error) { return w.carry(to), nil }}
		if got := trip(direct, request("GET", "http://example.com/b", "")); !strings.HasSuffix(got, "relayed http://example.com/b") {
			t.Error(got)
		}

		r := request("GET", "http://example.com/", "")
		r.Host = "db.test"
		if got := trip(w.gate, r); !strings.HasSuffix(got, "relayed http://example.com/") {
			t.Error(got)
		}
	}
}

func TestUpstreamCredentialsStayInTheServer(t *testing.T) {
	w := newWorld(t, Policy{Mode: Public}, "HTTP_PROXY=me:wrong@proxy.test:3128", "https_proxy=http://me:wrong@proxy.test:3128")
	w.serve("proxy.test:3128", false, upstreamProxy)
	_, status := w.connect("example.com:443", "")
	for _, got := range []string{status, trip(w.transports()[0], request("GET", "http://example.com/", ""))} {
		if !strings.HasPrefix(got, "502 ") || !strings.Contains(got, "407") || strings.Contains(got, "wrong") || strings.Contains(got, "Basic") {
			t.Error(got)
		}
	}
}

func TestUpstreamSOCKS(t *testing.T) {
	w := newWorld(t, Policy{Mode: Public}, "ALL_PROXY=socks5h://proxy.test")
	w.serveTCP("proxy.test:1080", func(conn net.Conn) {
		read := func(n int) []byte {
			data := make([]byte, n)
			_, _ = io.ReadFull(conn, data)
			return data
		}
		read(int(read(2)[1]))
		_, _ = conn.Write([]byte{5, 0})
		name := read(int(read(5)[4]))
		fmt.Fprintf(conn, "\x05\x00\x00\x01\x00\x00\x00\x00\x00\x00%s:%d", name, read(2)[1])
		echo(conn)
	})
	wantGreeting(t, w, "example.com:22")
}

func TestADeniedAddressBehindAnUpstreamProxy(t *testing.T) {
	w := newWorld(t, Policy{Mode: Public, Allow: []string{"listed.test"}, Deny: []string{"203.0.114.0/24:80"}}, "ALL_PROXY=http://me:pw@proxy.test:3128")
	w.serve("proxy.test:3128", false, upstreamProxy)
	w.wantGet("http://unknown.test/", "cannot tell whether", "lookup unknown.test")
	w.wantGet("http://unknown.test:81/", "relayed", "lookup unknown.test, dial proxy.test:3128")
	w.wantGet("http://listed.test/", "relayed", "lookup listed.test, dial proxy.test:3128")
	w.wantGet("http://example.com/", "relayed", "lookup example.com, dial proxy.test:3128")
}

func TestTheNameOfTheHostsLoopback(t *testing.T) {
	w := newWorld(t, Policy{Mode: Public, Private: []string{hostLoopback + ":80"}}, "ALL_PROXY=http://proxy.test:3128")
	w.serve("127.0.0.1:80", false, describe)
	w.wantGet("http://"+hostLoopback+"/", "200 OK", "dial 127.0.0.1:80")
	w.wantGet("http://"+hostLoopback+":81/", "network.private", "")
	w.wantGet("http://db."+hostLoopback+"/", "network.private", "")
}
