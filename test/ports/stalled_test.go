package ports_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

// slowApp never answers /wait, and answers /flood with more than sockets hold. It leaves a file for each.
const slowApp = `require("http").createServer((q, r) => {
  const mark = () => require("fs").writeFileSync(q.url.slice(1), "");
  if (q.url == "/flood") r.write(Buffer.alloc(64 << 20)), mark();
  else if (q.url == "/wait") mark();
  else r.writeHead(302, { Location: "http://" + q.headers.host + "/next" }).end(q.headers.host);
}).listen(process.env.PORT, "127.0.0.1")`

// send writes the head of a request, and returns what reads its reply.
func send(t *testing.T, method, address string, length int) func() reply {
	t.Helper()
	u := parse(t, address)
	conn, err := net.Dial("tcp", u.Host)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	fmt.Fprintf(conn, "%s %s HTTP/1.1\r\nHost: %s\r\nContent-Length: %d\r\n\r\n", method, u.Path, u.Host, length)
	return func() reply {
		response, err := http.ReadResponse(bufio.NewReader(conn), nil)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body) // the caller checks it
		return reply{status: response.StatusCode, body: string(body)}
	}
}

func TestAStalledClientDoesNotOutlastItsURL(t *testing.T) {
	b := start(t, harness.Options{Config: fmt.Sprintf(`
[ports]
max_connections = 2
[services.slow]
command = ["node", "-e", %q]
port = %d
headers = { Host = "inner.example" }
[services.misplaced]
command = ["node"]
port = %[2]d
cwd = "absent"
install = "ask for it"
`, slowApp, harness.FreePort(t))})
	url := func() string { return b.service(t, "slow").Text("data.url") }
	arrives := func(name string) {
		harness.Eventually(t, "the program has "+name, func() bool { return os.Remove(b.Workspace+"/"+name) == nil })
	}
	link := url()
	if failed := b.Post(t, "/v1/services/misplaced/start", nil).Fails(503, "absent"); strings.Contains(failed.Text("message"), "install") {
		t.Errorf("a missing folder is taken for a missing program: %s", failed.Body)
	}
	send(t, "POST", "http://"+parse(t, link).Host+"/", 9)().is(t, 403, "whole URL")

	send(t, "GET", link+"flood", 0)
	arrives("flood")
	upload := send(t, "POST", link+"wait", 9)
	arrives("wait")
	b.Do(t, "DELETE", "/v1/ports", nil).OK()
	upload().is(t, 403, "revoked")
	link = url()
	send(t, "GET", link+"wait", 0)
	arrives("wait")
	var moved reply
	harness.Eventually(t, "the download has given up its place", func() bool {
		moved = get(t, link)
		return moved.status != http.StatusTooManyRequests
	})
	equal(t, "a redirect to its own Host", moved.is(t, 302, "inner.example").header.Get("Location"), link+"next")
}
