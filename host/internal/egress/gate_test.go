package egress

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"
)

func TestRefusalNamesTheSetting(t *testing.T) {
	listed := Policy{Mode: Allow, Allow: []string{"db.test", "example.com:8080", "10.0.0.0/8", "93.184.216.0/24"}}
	for _, c := range []struct {
		policy                Policy
		host, setting, events string
	}{
		{Policy{Mode: None, Private: []string{"db.test"}, Secrets: []Secret{{"db.test", "A", "b"}}}, "db.test", "network.mode", ""},
		{listed, "other.test", "network.allow", ""},
		{listed, "example.com", "network.allow", ""},
		{listed, "db.test", "network.private", "lookup db.test"},
		{listed, "10.0.0.5", "network.private", ""},
		{Policy{Mode: Public}, "mixed.test", "network.private", "lookup mixed.test"},
		{Policy{Mode: Public}, "self.test", "network.private", "lookup self.test"},
		{Policy{Mode: Public}, "0x7f000001", "network.private", ""},
		{Policy{Mode: Public}, "app.localhost", "network.private", ""},
		{Policy{Mode: Public, Private: []string{"db.test:5432"}}, "db.test", "network.private", "lookup db.test"},
		{Policy{Mode: Allow, Secrets: []Secret{{"db.test", "A", "b"}}}, "db.test", "network.private", "lookup db.test"},
		{Policy{Mode: "open"}, "example.com", "invalid", ""},
	} {
		w := newWorld(t, c.policy)
		for _, via := range w.transports() {
			status, body, _ := strings.Cut(trip(via, request("POST", "http://"+c.host, "data")), "|")
			if !strings.HasPrefix(status, "403 ") || !strings.Contains(status, c.setting) || !strings.Contains(body, c.setting) {
				t.Errorf("%+v: %s, %s", c, status, body)
			}
			w.wantEvents(c.events)
		}
		if _, status := w.connect(c.host+":443", ""); !strings.HasPrefix(status, "403 ") || !strings.Contains(status, c.setting) {
			t.Errorf("%+v: %s", c, status)
		}
		w.wantEvents(c.events)
	}
}

func TestAllowedRequestGoesToTheCheckedAddress(t *testing.T) {
	w := newWorld(t, Policy{Mode: Allow, Allow: []string{"*.com"}, Private: []string{"db.test", "10.0.0.0/24:81"}})
	w.serve(site+":80", false, describe)
	w.serve(site+":443", true, describe)
	w.serve("10.0.0.5:80", false, describe)
	w.serve("10.0.0.5:81", false, describe)
	w.wantGet("http://example.com/a%2Fb?x=1;y=%zz", "200 OK|GET example.com /a%2Fb?x=1;y=%zz [] []", "lookup example.com, dial "+site+":80")
	w.wantGet("https://example.com/", "200 OK|GET example.com / ", "lookup example.com, dial "+site+":443")
	w.wantGet("http://db.test/", "200 OK", "lookup db.test, dial 10.0.0.5:80")
	w.wantGet("http://10.5:81/", "200 OK|GET 10.0.0.5:81", "dial 10.0.0.5:81")
	w.wantGet("http://missing.com/", "cannot resolve missing.com: no such host", "lookup missing.com")
	w.wantGet("http://example.com:81/", "cannot reach example.com:81", "lookup example.com, dial "+site+":81")

	w.put(w.names, "example.com", "10.0.0.5")
	w.wantGet("http://example.com/", "403", "lookup example.com")
	w.wantGet("http://example.com:81/", "200 OK", "lookup example.com, dial 10.0.0.5:81")
}

func TestSilentAddressGivesWayToTheNext(t *testing.T) {
	w := newWorld(t, Policy{Mode: Public})
	w.put(w.names, "example.com", "2606:2800::1 "+site)
	w.put(w.servers, "[2606:2800::1]:7", "silent")
	w.serveTCP(site+":7", echo)
	if conn, status := w.connect("example.com:7", ""); !alive(conn) {
		t.Error(status)
	}
}

func TestSecret(t *testing.T) {
	w := newWorld(t, Policy{Mode: Allow, Allow: []string{"db.test"}, Private: []string{"10.0.0.5"}, Secrets: []Secret{
		{"example.com", "authorization", "Bearer hunter2"}, {"other.test", "Authorization", "Bearer hunter2"},
	}})
	w.serve(site+":443", true, describe)
	w.serve(site+":8443", true, describe)
	w.serve(site+":8444", true, http.RedirectHandler("http://db.test/", http.StatusFound).ServeHTTP)
	w.serve(site+":8445", true, func(w http.ResponseWriter, r *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		fmt.Fprintf(conn, "%s\r\n\r\n", r.Header.Get("Authorization"))
	})
	w.serve("10.0.0.5:80", false, describe)
	w.trustGate()
	reached := "lookup example.com, dial " + site
	w.wantGet("http://example.com/", `GET example.com / ["Bearer hunter2"]`, reached+":443")
	w.wantGet("http://example.com:8443/", `GET example.com:8443 / ["Bearer hunter2"]`, reached+":8443")
	w.wantGet("https://example.com/", `GET example.com / ["Bearer hunter2"] []`, reached+":443")
	w.wantGet("http://example.com:8444/", "302 Found", reached+":8444")
	w.wantGet("http://example.com:8445/", `status code "[secret]"`, reached+":8445")
	w.wantGet("http://other.test/", "certificate is valid for", "lookup other.test, dial "+site+":443")
	w.wantGet("http://db.test/", `GET db.test / [] []`, "lookup db.test, dial 10.0.0.5:80")

	for _, via := range w.transports() {
		r := request("PUT", "http://example.com/", "data")
		r.Header = http.Header{"authorization": {"mine"}, "Connection": {"Authorization"}, "Proxy-Authorization": {"mine"}}
		if via == http.RoundTripper(w.gate) {
			r.Host = "other.test"
		}
		if got := trip(via, r); got != `200 OK|PUT example.com / ["Bearer hunter2"] [] data` {
			t.Error(got)
		}
		if got := trip(via, request("TRACE", "http://example.com/", "")); !strings.HasPrefix(got, "403 ") {
			t.Error(got)
		}
	}
	response, err := w.gate.RoundTrip(request("GET", "http://example.com/", ""))
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if got := response.Request.Header.Get("Authorization"); got != "" {
		t.Errorf("the response's request shows %q", got)
	}
}

func TestWebSocketEndsWithItsSecret(t *testing.T) {
	w := newWorld(t, Policy{Mode: Public, Secrets: []Secret{{"example.com", "X-Key", "hunter2"}}})
	w.serve(site+":443", true, func(w http.ResponseWriter, r *http.Request) {
		socket, err := new(websocket.Upgrader).Upgrade(w, r, nil)
		if err != nil {
			return
		}
		defer socket.Close()
		_ = socket.WriteMessage(websocket.TextMessage, []byte(r.Header.Get("X-Key")))
		echo(socket.NetConn())
	})
	conn, err := net.Dial("tcp", w.address)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	fmt.Fprint(conn, "GET http://example.com/ HTTP/1.1\r\nHost: other.test\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"+
		"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n")
	reader := bufio.NewReader(conn)
	response, err := http.ReadResponse(reader, nil)
	if err != nil || response.StatusCode != http.StatusSwitchingProtocols {
		t.Fatal(response, err)
	}
	defer response.Body.Close()
	frame := make([]byte, 9)
	if _, err := io.ReadFull(reader, frame); err != nil || string(frame[2:]) != "hunter2" || !alive(conn) {
		t.Fatalf("%q, %v", frame, err)
	}
	w.policy.Store(&Policy{Mode: Public})
	w.gate.Recheck()
	if _, err := io.ReadAll(conn); err != nil {
		t.Error(err)
	}
}

func TestTunnelKeepsEarlyBytesAndHalfClose(t *testing.T) {
	w := newWorld(t, Policy{Mode: Public})
	w.serveTCP(site+":7", func(conn net.Conn) {
		all, _ := io.ReadAll(conn)
		_, _ = conn.Write(all)
	})
	conn, _ := w.connect("example.com:7", "early ")
	fmt.Fprint(conn, "late")
	_ = closeWrite(conn)
	if got, err := io.ReadAll(conn); string(got) != "early late" {
		t.Errorf("%q, %v", got, err)
	}
}

func TestRecheckAndClose(t *testing.T) {
	w := newWorld(t, Policy{Mode: Public, Private: []string{"10.0.0.0/8"}})
	w.serveTCP(site+":7", echo)
	w.serveTCP("10.0.0.5:7", echo)
	w.serve("10.0.0.5:80", false, func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	})
	kept, _ := w.connect("example.com:7", "")
	private, _ := w.connect("db.test:7", "")
	var bodies []io.Reader
	for _, via := range w.transports() {
		response, err := via.RoundTrip(request("GET", "http://db.test/", ""))
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		bodies = append(bodies, response.Body)
	}
	w.policy.Store(&Policy{Mode: Public})
	w.gate.Recheck()
	_, _ = io.ReadAll(private)
	for _, body := range bodies {
		if _, err := io.ReadAll(body); err == nil {
			t.Error("a body that was cut short looks whole")
		}
	}
	if !alive(kept) {
		t.Error("an allowed tunnel was ended")
	}
	w.gate.Close()
	_, _ = io.ReadAll(kept)
	if _, status := w.connect("example.com:7", ""); !strings.HasPrefix(status, "503 ") {
		t.Error(status)
	}
}

func TestPolicyChangeDuringLookup(t *testing.T) {
	w := newWorld(t, Policy{Mode: Public})
	w.gate.proxy.lookup = func(context.Context, string, string) ([]netip.Addr, error) {
		w.policy.Store(&Policy{Mode: None})
		w.gate.Recheck()
		return []netip.Addr{netip.MustParseAddr(site)}, nil
	}
	if got := trip(w.gate, request("GET", "http://example.com/", "")); !strings.HasPrefix(got, "403 ") {
		t.Error(got)
	}
	w.wantEvents("")
}

func TestLimits(t *testing.T) {
	w := newWorld(t, Policy{Mode: Public})
	w.serveTCP(site+":7", echo)
	for _, via := range w.transports() {
		r := request("GET", "http://example.com/", "")
		r.Header.Set("X-Large", strings.Repeat("x", maxHeaderBytes))
		if got := trip(via, r); !strings.Contains(got, "at most 65536 bytes") {
			t.Error(got)
		}
	}
	if got := trip(new(http.Transport), request("GET", "http://"+w.address+"/", "")); !strings.HasPrefix(got, "400 ") {
		t.Error(got)
	}
	for range maxFlows {
		if _, status := w.connect("example.com:7", ""); !strings.HasPrefix(status, "200 ") {
			t.Fatal(status)
		}
	}
	if _, status := w.connect("example.com:7", ""); !strings.Contains(status, "429 Sandhost: a sandbox has at most 256") {
		t.Error(status)
	}
}

func TestIdleConnectionEnds(t *testing.T) {
	w := newWorld(t, Policy{Mode: Public})
	w.gate.proxy.idle = 50 * time.Millisecond
	w.serveTCP(site+":80", func(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) })
	if got := trip(w.gate, request("GET", "http://example.com/", "")); !strings.Contains(got, "was idle for 50ms") {
		t.Error(got)
	}
}

func TestIdleGateHasNoGoroutine(t *testing.T) {
	p, before := New(Options{}), runtime.NumGoroutine()
	for range 1000 {
		p.Gate("box", func() Policy { return Policy{Mode: None} }, strings.ToUpper).Recheck()
	}
	if grown := runtime.NumGoroutine() - before; grown > 100 {
		t.Errorf("%d more goroutines", grown)
	}
}
