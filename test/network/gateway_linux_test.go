package network_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

const direct = "curl -sS --noproxy '*' "

// The tests go in turn, as each has the internet's ports.
func TestGateway(t *testing.T) {
	n := startInternet(t)
	config := "[sandbox]\n" + mountNode22()
	s := harness.Start(t, harness.Options{Isolation: harness.Namespace, Config: config})

	parallel(t, "real clients reach an allowed name and not another", func(t *testing.T) { testClients(t, s, n) })
	parallel(t, "in an image", func(t *testing.T) { testImages(t, s) })
	parallel(t, "loopback is the sandbox's own", func(t *testing.T) { testLoopback(t, s) })

	parallel(t, "names, ports and addresses follow the policy", func(t *testing.T) {
		b := create(t, s, allowing(allowed, "*.mail.example.com:25", publicIPv4+":25", publicIPv6))
		b.dials(t, reached, allowed, 25)
		b.dials(t, reached, "ALLOWED.example.com.", 25)
		b.dials(t, reset, allowed, 26) // where nothing listens
		b.dials(t, reached, "a.mail.example.com", 25)
		b.dials(t, refused, "a.mail.example.com", 80)
		b.dials(t, noSuchName, other, 25)
		b.dials(t, reached, publicIPv4, 25)
		b.dials(t, reached, publicIPv6, 25)
		b.dials(t, refused, publicIPv4, 80)
		b.dials(t, refused, "11.22.33.45", 25)
		b.dials(t, refused, "2a00:1:2::4", 25)
		harness.Eventually(t, "the sandbox can learn of each refusal", func() bool {
			reasons, _ := b.run(t, "curl -sS $SANDBOX_BASE_URL/v1/network/refusals")
			return strings.Contains(reasons, other) && strings.Contains(reasons, "a.mail.example.com:80") &&
				strings.Contains(reasons, "11.22.33.45:25") && strings.Contains(reasons, "[2a00:1:2::4]:25")
		})
		b.prints(t, b.addressOf(t, allowed), "RES_OPTIONS=use-vc getent ahostsv4 %s | awk 'NR == 1 {print $1}'", allowed)
	})
	parallel(t, "mode public reaches what is public and exists", func(t *testing.T) {
		b := create(t, s, J{"network": J{"mode": "public"}})
		b.dials(t, reached, "any.example.com", 25)
		b.dials(t, reached, publicIPv4, 25)
		b.dials(t, noSuchName, missing, 25)
		b.dials(t, noSuchName, inner, 25)
		b.dials(t, refused, privateIPv4, 25)
		address := b.addressOf(t, "any.example.com")
		b.prints(t, "True", `python3 -c 'import ipaddress; print(ipaddress.ip_address("%s").is_global)'`, address)
		b.prints(t, "hello from any.example.com", "curl -sS http://%s/", address) // through the proxy
	})
	parallel(t, "mode none reaches nothing", func(t *testing.T) {
		b := create(t, s, J{})
		b.dials(t, noSuchName, other, 25)
		b.dials(t, refused, publicIPv4, 25)
	})
	parallel(t, "UDP and ping do not reach the outside", func(t *testing.T) {
		harness.Need(t, "ping")
		b := create(t, s, J{"network": J{"mode": "public"}})
		for _, host := range []string{publicIPv4, allowed} {
			if s.Isolation == harness.GVisor { // it drops them, and reports no error
				testDatagramIsDropped(t, b, host)
				b.fails(t, "1 packets transmitted, 0 received", "ping -c 1 -W 1 %s", host)
			} else {
				b.fails(t, "PermissionError", `python3 -c 'import socket; socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", ("%s", 53))'`, host)
				b.fails(t, "+1 errors", "ping -c 1 %s", host)
			}
		}
	})
	parallel(t, "a change of policy applies at once", func(t *testing.T) {
		b := create(t, s, allowing(allowed))
		address := b.addressOf(t, allowed)
		b.prints(t, "ready", "(exec 3<>/dev/tcp/%s/25; head -1 <&3 >/tmp/open; cat <&3; echo ended >/tmp/ended) &>/dev/null & until grep -s . /tmp/open; do sleep 0.05; done", allowed)
		s.Do(t, "PATCH", b.record(), allowing("next.example.com", publicIPv4)).OK()
		b.prints(t, "ended", "until grep -s . /tmp/ended; do sleep 0.05; done")
		b.dials(t, refused, address, 25)
		b.dials(t, noSuchName, allowed, 25)
		b.dials(t, reached, "next.example.com", 25)
		b.dials(t, reached, publicIPv4, 25)
		s.Do(t, "PATCH", b.record(), allowing(allowed)).OK()
		b.dials(t, reached, address, 25)
	})
	parallel(t, "so does a reload", func(t *testing.T) {
		b := box{s, "default"}
		b.put(t, "/tmp/dial.py", dialer)
		b.dials(t, refused, privateIPv4, 25)
		s.Reload(t, config+fmt.Sprintf("network = {private = [%q, 'host.localhost:25', 'host.sandhost.internal:25'], deny = ['bad.localhost']}", privateIPv4))
		b.dials(t, reached, "host.localhost", 25)
		b.dials(t, reached, "host.sandhost.internal", 25)
		b.fails(t, "not known", `python3 -c 'import socket; socket.gethostbyname("bad.localhost")'`)
		s.Get(t, "/v1/network/refusals").OK(harness.J{"refusals.0.host": "bad.localhost", "refusals.0.reason": "denied"})
		if address := b.addressOf(t, "app.localhost"); address != "127.0.0.1" {
			t.Errorf("app.localhost has the address %s", address)
		}
		b.dials(t, reached, privateIPv4, 25)
		b.dials(t, reached, inner, 25)
	})
	parallel(t, "the longest policy works", func(t *testing.T) {
		entries := []string{publicIPv4 + ":25"}
		for i := range 250 {
			entries = append(entries, fmt.Sprintf("[%s]:%d", publicIPv6, 1000+i))
		}
		b := create(t, s, allowing(entries...))
		b.dials(t, reached, publicIPv4, 25)
		b.dials(t, refused, publicIPv6, 25)
		for i := range 773 {
			entries = append(entries, fmt.Sprintf("%s:%d", publicIPv4, 1000+i))
		}
		s.Do(t, "PATCH", b.record(), allowing(entries...)).OK()
		b.dials(t, reached, publicIPv4, 25)
		b.dials(t, reset, publicIPv6, 25)
	})
	parallel(t, "an address keeps its name through a stop", func(t *testing.T) {
		b := create(t, s, allowing("*.kept.example.com"))
		first := b.addressOf(t, "a.kept.example.com")
		s.Post(t, b.record()+"/stop", J{}).OK()
		b.dials(t, reached, first, 25)
		if second := b.addressOf(t, "b.kept.example.com"); second == first || b.addressOf(t, "a.kept.example.com") != first {
			t.Errorf("the first name had %s, and the second has %s", first, second)
		}
	})
}

// testDatagramIsDropped listens where the datagram would arrive, and wants its own to be the first.
func testDatagramIsDropped(t *testing.T, b box, host string) {
	outside, err := net.ListenPacket("udp", ":0")
	if err != nil {
		t.Fatal(err)
	}
	defer outside.Close()
	port := outside.LocalAddr().(*net.UDPAddr).Port
	b.prints(t, "6", `python3 -c 'import socket; print(socket.socket(type=socket.SOCK_DGRAM).sendto(b"inside", ("%s", %d)))'`, host, port)
	b.dials(t, reached, host, 25) // what was sent before has passed the gateway by now
	if _, err := outside.WriteTo([]byte("last"), &net.UDPAddr{IP: net.ParseIP(publicIPv4), Port: port}); err != nil {
		t.Fatal(err)
	}
	first := make([]byte, 16)
	if size, _, err := outside.ReadFrom(first); err != nil || string(first[:size]) != "last" {
		t.Errorf("%s has received %q: %v", host, first[:size], err)
	}
}

const ownServer = `import socket, subprocess, sys
tcp, udp = socket.create_server(("0.0.0.0", 25)), socket.socket(type=socket.SOCK_DGRAM)
udp.bind(("0.0.0.0", 53))
probe = socket.socket(type=socket.SOCK_DGRAM)
probe.connect(("` + publicIPv4 + `", 80))
for host in "127.0.0.1", "127.0.0.2", "0.0.0.0", socket.gethostname(), probe.getsockname()[0]:
    socket.create_connection((host, 25))
    tcp.accept()
udp.sendto(b"own", ("127.0.0.1", 53))
print(udp.recv(9).decode(), flush=True)
for host in sys.argv[1:]:
    subprocess.run([sys.executable, "/tmp/dial.py", host, "25"])
`

func testLoopback(t *testing.T, s *harness.Server) {
	b := create(t, s, allowing(allowed))
	_, port, _ := net.SplitHostPort(strings.TrimPrefix(s.URL, "http://"))
	b.put(t, "/tmp/own.py", ownServer)
	b.prints(t, "own\n"+reached+"\n"+refused, "python3 /tmp/own.py %s %s", allowed, publicIPv4)
	b.fails(t, "curl: (", direct+"http://%s:%s/v1/sandbox", allowed, port) // it is not taken for the sandbox's API
	harness.Contains(t, string(s.Get(t, "/sandboxes/"+b.id+"/v1/sandbox").OK().Body), `"occupied_ports":["`+port+`"]`)
	b.prints(t, "200", "curl -sS -o /dev/null -w '%%{http_code}' http://$(hostname):%s/healthz -H 'Host: localhost'", port)

	harness.Need(t, "node")
	b.prints(t, "met", `node -e 'net.createServer(() => { console.log("met"); process.exit() }).listen(3000, "localhost", () => net.connect({host: "localhost", port: 3000, autoSelectFamily: false}))'`)
}

func testImages(t *testing.T, s *harness.Server) {
	in := func(image string) box {
		s.ImportSystem(t, image)
		return create(t, s, J{"image": image, "network": J{"allow": []string{allowed}}})
	}
	b := in(harness.Debian)
	b.dials(t, reached, allowed, 25)
	b.dials(t, noSuchName, other, 25)
	// Root has no way to the rules or the routes.
	b.fails(t, "Protocol not supported", `python3 -c 'import socket; socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, 12)'`)

	b = in(harness.BusyBox)
	b.prints(t, "hello from "+allowed, "wget -Y off -qO- http://%s/", allowed)
	b.prints(t, "1", "nslookup %s | grep -c '^Address: 29[.]'", allowed)
	b.fails(t, "bad address", "wget -Y off -qO- http://%s/", other)
	b.fails(t, "not permitted", "ip route del local default dev lo table local")
}

func TestThroughTheServersOwnProxy(t *testing.T) {
	startInternet(t)
	// Only the proxy knows the name.
	serveHTTP(t, 3128, func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect || r.Host != missing+":25" {
			http.Error(w, "unexpected", http.StatusForbidden)
			return
		}
		client, _, _ := http.NewResponseController(w).Hijack()
		defer client.Close()
		fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\nready\n")
		count, _ := io.Copy(io.Discard, client)
		fmt.Fprintln(client, count)
	})
	s := harness.Start(t, harness.Options{Isolation: harness.Namespace, Env: []string{"ALL_PROXY=http://127.0.0.1:3128"}})
	b := create(t, s, allowing(missing))
	b.dials(t, reached, missing, 25)
	b.dials(t, noSuchName, other, 25)
}

func TestWithoutNftablesTheProxyServes(t *testing.T) {
	n := startInternet(t)
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	s := harness.Start(t, harness.Options{Isolation: harness.Namespace, Config: "[sandbox]\n" + mountNode22(), Wrapper: []string{self}, Env: []string{stageVariable + "=" + noNetfilter}})
	b := create(t, s, allowing(allowed))
	b.prints(t, "hello from "+allowed, "curl -sS http://%s/", allowed)
	b.fails(t, "Could not resolve host", direct+"http://%s/", allowed)
	harness.Contains(t, string(s.Get(t, b.record()).OK().Body), "only programs that use HTTP_PROXY")

	doctor := harness.Command(t, s.Dir, "doctor")
	doctor.Path, doctor.Args, doctor.Env = self, append([]string{self}, doctor.Args...), append(doctor.Env, stageVariable+"="+noNetfilter)
	report, _ := doctor.CombinedOutput() // it may find other faults
	harness.Contains(t, string(report), "only programs that use HTTP_PROXY", "nft_tproxy")

	b.put(t, "/tmp/ca.pem", n.certificate)
	b.prints(t, "hello from "+allowed, fetch, node22(t), allowed) // and no warning
}
