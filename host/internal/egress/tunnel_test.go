package egress

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/gorilla/websocket"
)

func (w *world) trustGate() {
	w.t.Helper()
	ca, err := w.gate.Authority()
	if err != nil || ca == nil {
		w.t.Fatal(ca, err)
	}
	w.roots.AddCert(ca)
}

// carry connects as the gateway would.
func (w *world) carry(to string) net.Conn {
	l := listen(w.t)
	go func() {
		if conn, err := l.Accept(); err == nil {
			host, text, _ := net.SplitHostPort(to)
			port, _ := parsePort(text)
			w.gate.Carry(conn, host, port)
		}
	}()
	conn, err := net.Dial("tcp", l.Addr().String())
	if err != nil { // it was reset that soon
		conn, _ = net.Pipe()
		conn.Close()
	}
	w.t.Cleanup(func() { conn.Close() })
	return conn
}

// bothWays runs a test through the gateway's door and through CONNECT.
func bothWays(t *testing.T, policy Policy, test func(t *testing.T, w *world, dial func(string) net.Conn)) {
	t.Run("gateway", func(t *testing.T) {
		w := newWorld(t, policy)
		test(t, w, w.carry)
	})
	t.Run("connect", func(t *testing.T) {
		w := newWorld(t, policy)
		test(t, w, func(to string) net.Conn {
			conn, _ := w.connect(to, "")
			return conn
		})
	})
}

// helloFor returns a real ClientHello, in records of at most size bytes.
func helloFor(name string, size int, protocols ...string) string {
	ours, theirs := net.Pipe()
	defer ours.Close()
	go tls.Client(theirs, &tls.Config{ServerName: name, InsecureSkipVerify: true, NextProtos: protocols}).Handshake() //nolint:errcheck // it gets no answer
	var raw bytes.Buffer
	_, _ = readHello(io.TeeReader(ours, &raw))
	var message, records []byte
	for data := raw.Bytes(); len(data) > 0; {
		end := 5 + int(data[3])<<8 + int(data[4])
		message, data = append(message, data[5:end]...), data[end:]
	}
	for part := range slices.Chunk(message, size) {
		records = append(append(records, handshakeRecord, 3, 1, byte(len(part)>>8), byte(len(part))), part...)
	}
	return string(records)
}

func TestNamesInsideAConnection(t *testing.T) {
	const get = "GET / HTTP/1.1\r\nHost: example.com\r\n\r\n"
	const other = "GET / HTTP/1.1\r\nHost: other.test\r\n\r\n"
	chunked := fmt.Sprintf("POST / HTTP/1.1\r\nHost: example.com\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n", len(other), other)
	good, bad, unnamed := helloFor("example.com", 16000), helloFor("other.test", 16000), helloFor("", 16000)
	large := slices.Repeat([]string{strings.Repeat("p", 250)}, 160)
	cases := []struct {
		name, to string
		// Each of passes is sent and must arrive. Of refused, nothing beyond the first line may.
		passes  []string
		refused string
	}{
		{"allowed", "example.com", []string{good, "more"}, ""},
		{"in capitals", "example.com", []string{helloFor("EXAMPLE.com", 16000)}, ""},
		{"fragmented and large", "example.com", []string{helloFor("example.com", 3), helloFor("example.com", 9000, large...)}, ""},
		{"another name", "example.com", nil, bad},
		{"another name in fragments", "example.com", nil, helloFor("other.test", 1)},
		{"another name in a large hello", "example.com", nil, helloFor("other.test", 9000, large...)},
		{"after an alert", "example.com", nil, "\x15\x03\x03\x00\x02\x01\x5a" + bad},
		{"another record version", "example.com", nil, "\x16\x00\x00" + bad[3:]},
		{"allowed with another record version", "example.com", []string{"\x16\x00\x00" + good[3:]}, ""},
		{"an alert of another version", "example.com", nil, "\x15\x00\x00\x00\x02\x01\x5a" + bad},
		{"STARTTLS with another version", "example.com", []string{"STARTTLS\r\n"}, "\x16\x00\x00" + bad[3:]},
		{"a length that looks like a record's type", "example.com", []string{"\x16\x01\x00\x00\x01\x00\x00\x00"}, ""},
		{"after an odd method", "example.com", []string{"X1" + get[3:], strings.Repeat("M", 40) + get[3:]}, other},
		{"not HTTP after a request", "example.com", []string{get}, "(\r\n" + other},
		{"an upgrade", "example.com", []string{"GET / HTTP/1.1\r\nHost: example.com\r\nUpgrade: websocket\r\n\r\n", "\x81\x00"}, ""},
		{"CONNECT to another host", "example.com", nil, "CONNECT other.test:443 HTTP/1.1\r\nHost: example.com\r\n\r\n"},
		{"a second hello", "example.com", []string{good, string(changeCipherSpec)}, bad},
		{"STARTTLS", "example.com", []string{"EHLO me\r\n", "STARTTLS\r\n"}, bad},
		{"STARTTLS with no name", "example.com", []string{"\x00\x00\x00\x08\x04\xd2\x16\x2f", unnamed}, ""},
		{"after a word", "example.com", []string{"ping"}, bad},
		{"no name", "example.com", nil, unnamed},
		{"malformed", "example.com", nil, "\x16\x03\x01\x00\x05\x01\x00\x00\x01x"},
		{"an address", site, []string{unnamed}, ""},
		{"an address with another name", site, nil, bad},
		{"a private name with another", "db.test", nil, bad},
		{"not TLS", "example.com", []string{"hello", " world", "\n", "\x16", "x"}, ""},
		{"HTTP", "example.com", []string{get, chunked, "GET /%zz HTTP/1.0\n\n", fmt.Sprintf("PUT / HTTP/1.1\r\nContent-Length: %d\r\n\r\n%s", len(other), other)}, ""},
		{"another Host", "example.com", nil, other},
		{"another Host later", "example.com", []string{get, chunked}, "\r\n" + other},
		{"another host in the URL", "example.com", nil, "GET http://other.test/ HTTP/1.1\r\nHost: example.com\r\n\r\n"},
	}
	policy := Policy{Mode: Allow, Allow: []string{"example.com", site}, Private: []string{"db.test"}}
	bothWays(t, policy, func(t *testing.T, w *world, dial func(string) net.Conn) {
		accepted := make(chan net.Conn)
		greet := func(conn net.Conn) {
			fmt.Fprint(conn, "hi")
			accepted <- conn
			<-t.Context().Done()
		}
		w.serveTCP(site+":7", greet)
		w.serveTCP("10.0.0.5:7", greet)
		for _, c := range cases {
			client := dial(c.to + ":7")
			server := <-accepted
			if _, err := io.ReadFull(client, make([]byte, 2)); err != nil {
				t.Fatalf("%s: the greeting: %v", c.name, err)
			}
			for _, text := range c.passes {
				fmt.Fprint(client, text)
				got := make([]byte, len(text))
				if _, err := io.ReadFull(server, got); err != nil || string(got) != text {
					t.Fatalf("%s: %.40q did not arrive: %v", c.name, text, err)
				}
			}
			if strings.HasPrefix(c.refused, "\x16") && len(c.passes) == 0 {
				fmt.Fprint(client, c.refused[:1])
				fmt.Fprint(client, c.refused[1:4])
				c.refused = c.refused[4:]
			}
			fmt.Fprint(client, c.refused)
			_ = closeWrite(client)
			if got, _ := io.ReadAll(server); len(got) > 0 {
				t.Errorf("%s: the server got %.40q", c.name, got)
			}
		}
		if !slices.ContainsFunc(w.gate.Refusals(), func(r Refusal) bool {
			return r.Reason == reasonName && r.Setting == "network.allow" && strings.Contains(r.Message, "TLS to example.com:7 names other.test")
		}) {
			t.Errorf("%+v", w.gate.Refusals())
		}
	})
}

func TestALargeTransferAndHalfClose(t *testing.T) {
	data := bytes.Repeat([]byte("0123456789"), 1<<20)
	bothWays(t, Policy{Mode: Public}, func(t *testing.T, w *world, dial func(string) net.Conn) {
		w.serveTCP(site+":7", func(conn net.Conn) {
			all, _ := io.ReadAll(conn)
			_, _ = conn.Write(all)
		})
		conn := dial("example.com:7")
		_, _ = conn.Write(data)
		_ = closeWrite(conn)
		if got, err := io.ReadAll(conn); err != nil || !bytes.Equal(got, data) {
			t.Errorf("%d bytes, %v", len(got), err)
		}
	})
}

func TestAWithdrawnConnectionIsReset(t *testing.T) {
	w := newWorld(t, Policy{Mode: Public})
	w.serveTCP(site+":7", echo)
	conn, named := w.carry("example.com:7"), w.carry("example.com:7")
	fmt.Fprint(named, helloFor("other.test", 16000))
	if !alive(conn) || !alive(named) {
		t.Fatal("mode public refused a connection")
	}
	w.policy.Store(&Policy{Mode: Public, Deny: []string{"other.test"}})
	w.gate.Recheck()
	if _, err := io.ReadAll(named); !errors.Is(err, syscall.ECONNRESET) || !alive(conn) {
		t.Error(err)
	}
}

func TestDenyWins(t *testing.T) {
	w := newWorld(t, Policy{
		Mode: Public, Allow: []string{"other.test"}, Private: []string{"10.0.0.0/8"}, Secrets: []Secret{{"key.test", "A", "b"}},
		Deny: []string{"other.test", "*.bad.test", "10.0.0.5", site + ":81", "key.test:443"},
	})
	w.serve(site+":80", false, describe)
	w.wantGet("http://example.com/", "200 OK", "lookup example.com, dial "+site+":80")
	for url, events := range map[string]string{
		"http://OTHER.test./": "", "http://a.bad.test/": "", "http://0xa000005/": "", "http://[64:ff9b::a00:5]/": "", "http://key.test/": "",
		"http://db.test/": "lookup db.test", "http://mixed.test/": "lookup mixed.test", "http://example.com:81/": "lookup example.com",
	} {
		w.wantGet(url, "from network.deny", events)
	}
	if w.gate.Exists(t.Context(), "db.test") || w.gate.Exists(t.Context(), "missing.test") || w.gate.Exists(t.Context(), "other.test") || !w.gate.Exists(t.Context(), "example.com") {
		t.Error("Exists is wrong")
	}
	w.wantEvents("lookup db.test, lookup missing.test, lookup example.com")
	for address, want := range map[string]bool{site: true, "10.0.0.4": true, "10.0.0.5": false, "192.168.0.1": false, "192.169.0.1": true} {
		if got := slices.ContainsFunc(w.gate.Addresses(), func(r Range) bool { return r.Prefix.Contains(netip.MustParseAddr(address)) }); got != want {
			t.Errorf("%s is among the addresses: %v", address, got)
		}
	}
}

func TestReachNeedsNoLookup(t *testing.T) {
	w := newWorld(t, Policy{Mode: Allow, Allow: []string{"a.test:22", "*.b.test"}, Deny: []string{"x.b.test:25"}, Secrets: []Secret{{"c.test:443", "A", "b"}}})
	for host, want := range map[string]string{"a.test": "{false [22] []}", "x.b.test": "{true [] [25]}", "c.test": "{false [80 443] []}", "d.test": "{false [] []}"} {
		ports, err := w.gate.Reach(host)
		if fmt.Sprint(ports) != want || fmt.Sprint(w.gate.Ports(host)) != want || (err != nil) != (host == "d.test") {
			t.Errorf("%s: %v, %v", host, ports, err)
		}
	}
	w.wantEvents("")
}

func TestRefusalsAreBounded(t *testing.T) {
	var log, audit bytes.Buffer
	p := New(Options{Log: slog.New(slog.NewTextHandler(&log, nil)), Audit: slog.New(slog.NewTextHandler(&audit, nil))})
	g := p.Gate("box", func() Policy { return Policy{Mode: Allow} }, strings.ToUpper)
	for i := range 1000 {
		_, _ = g.Reach(fmt.Sprintf("n%d.test", i/2))
	}
	list := g.Refusals()
	if first := list[0]; len(list) != maxRefusals || first.Host != "n499.test" || first.Count != 2 || first.Setting != "ALLOW" {
		t.Errorf("%d refusals, from %+v", len(list), first)
	}
	if logged, audited := strings.Count(log.String(), "\n"), strings.Count(audit.String(), "\n"); logged != maxLogged || audited != maxAudited || p.Refused()[reasonAllow] != 1000 {
		t.Error(logged, audited, p.Refused())
	}
}

func TestSecretsInsideAConnection(t *testing.T) {
	policy := Policy{Mode: Allow, Secrets: []Secret{{"example.com", "Authorization", "hunter2"}, {"other.test", "Authorization", "hunter2"}}}
	bothWays(t, policy, func(t *testing.T, w *world, dial func(string) net.Conn) {
		w.trustGate()
		w.serve(site+":443", true, func(out http.ResponseWriter, r *http.Request) {
			switch r.URL.Path {
			case "/stream":
				fmt.Fprintln(out, "first")
				_ = http.NewResponseController(out).Flush()
				<-r.Context().Done()
			case "/socket":
				if socket, err := new(websocket.Upgrader).Upgrade(out, r, nil); err == nil {
					defer socket.Close()
					_, text, _ := socket.ReadMessage()
					_ = socket.WriteMessage(websocket.TextMessage, append(text, r.Header.Get("Authorization")...))
				}
			default:
				describe(out, r)
			}
		})
		dialer := func(_ context.Context, _, to string) (net.Conn, error) { return dial(to), nil }
		for _, c := range []struct {
			scheme string
			major  int
		}{{"https", 1}, {"https", 2}, {"http", 1}} {
			client := &http.Transport{DialContext: dialer, TLSClientConfig: &tls.Config{RootCAs: w.roots}, ForceAttemptHTTP2: c.major == 2}
			for range 3 {
				r := request("PUT", c.scheme+"://example.com//other.test/a", "data")
				r.Host = "other.test"
				r.Header.Set("Authorization", "mine")
				if got := trip(client, r); got != `200 OK|PUT example.com //other.test/a ["hunter2"] [] data` {
					t.Errorf("%v: %s", c, got)
				}
			}
			response, err := client.RoundTrip(request("GET", c.scheme+"://example.com/stream", ""))
			if err != nil {
				t.Fatal(err)
			}
			if line, err := bufio.NewReader(response.Body).ReadString('\n'); line != "first\n" || response.ProtoMajor != c.major {
				t.Errorf("%v: %q, %v, %s", c, line, err, response.Proto)
			}
			w.wantEvents("lookup example.com, dial " + site + ":443")
			response.Body.Close()
			if got := trip(client, request("TRACE", c.scheme+"://example.com/", "")); !strings.HasPrefix(got, "403 ") {
				t.Errorf("%v: %s", c, got)
			}
			if got := trip(client, request("GET", c.scheme+"://other.test/", "")); !strings.Contains(got, "certificate is valid for") {
				t.Errorf("%v: %s", c, got)
			}
			w.mu.Lock()
			w.events = nil
			w.mu.Unlock()
		}

		socket, response, err := (&websocket.Dialer{NetDialContext: dialer, TLSClientConfig: &tls.Config{RootCAs: w.roots}}).Dial("wss://example.com/socket", nil)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		_ = socket.WriteMessage(websocket.TextMessage, []byte("key "))
		if _, text, err := socket.ReadMessage(); string(text) != "key hunter2" {
			t.Errorf("%q, %v", text, err)
		}

		// Other protocols of the same host pass as they are.
		w.serveTCP(site+":22", func(conn net.Conn) {
			fmt.Fprint(conn, "SSH-2.0\n")
			echo(conn)
		})
		w.serveTCP(site+":7", echo)
		if line, err := bufio.NewReader(dial("example.com:22")).ReadString('\n'); line != "SSH-2.0\n" || !alive(dial("example.com:7")) {
			t.Errorf("%q, %v", line, err)
		}
	})
}

func TestANewSecretReachesAClientThatKeepsItsConnection(t *testing.T) {
	w := newWorld(t, Policy{Mode: Public})
	w.serve(site+":443", true, describe)
	if ca, _ := w.gate.Authority(); ca != nil {
		t.Error("there is an authority with no secret")
	}
	conn := tls.Client(w.carry("example.com:443"), &tls.Config{RootCAs: w.roots, ServerName: "example.com"})
	if err := conn.Handshake(); err != nil {
		t.Fatal(err)
	}
	w.policy.Store(&Policy{Mode: Public, Secrets: []Secret{{"example.com", "A", "b"}}})
	w.gate.Recheck()
	if _, err := io.ReadAll(conn); err == nil {
		t.Error("the connection was not reset")
	}
}
