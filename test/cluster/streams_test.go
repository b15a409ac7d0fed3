package cluster_test

import (
	"bufio"
	"bytes"
	"math/rand/v2"
	"mime/multipart"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/gorilla/websocket"

	"github.com/sandhost/sandhost/test/harness"
)

// terminal opens a WebSocket through a replica, with a ticket of another's.
func terminal(t *testing.T, through, issuer *harness.Server, sandbox string) *websocket.Conn {
	t.Helper()
	address := "ws" + strings.TrimPrefix(through.URL, "http") + "/sandboxes/" + sandbox + "/v1/shell/ws?ticket=" + issuer.Post(t, "/tickets", nil).Text("ticket")
	conn, response, err := websocket.DefaultDialer.DialContext(t.Context(), address, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = response.Body.Close(), conn.Close() })
	if err := conn.WriteJSON(J{"type": "input", "data": "echo $((6*7))$SANDBOX_ID\n"}); err != nil {
		t.Fatal(err)
	}
	for seen := ""; !strings.Contains(seen, "42"+sandbox); {
		var message J
		if err := conn.ReadJSON(&message); err != nil {
			t.Fatalf("after %q: %v", seen, err)
		}
		text, _ := message["data"].(string)
		seen += text
	}
	return conn
}

func TestRealSandboxes(t *testing.T) {
	t.Parallel()
	c := three(t, harness.Namespace, "")
	id, _ := c.create(1, nil)
	first, base := c.at[0], "/sandboxes/"+id

	t.Run("events arrive while the command runs", func(t *testing.T) {
		command := J{"command": "mkfifo gate; echo $((6*7)); cat gate"}
		response, err := http.DefaultClient.Do(first.Request(t, "POST", base+"/v1/shell/exec", command, "Accept", "text/event-stream"))
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		lines := bufio.NewScanner(response.Body)
		await := func(text string) {
			for !strings.Contains(lines.Text(), text) {
				if !lines.Scan() {
					t.Fatalf("the stream ended without %q: %v", text, lines.Err())
				}
			}
		}
		await(`"output":"42`)
		run(t, c.at[2], id, "echo opened > gate").OK()
		await("opened")
	})

	t.Run("uploads and downloads", func(t *testing.T) {
		content := make([]byte, 20<<20) // more than a body that is held in memory may have
		_, _ = rand.NewChaCha8([32]byte{}).Read(content)
		var body bytes.Buffer
		form := multipart.NewWriter(&body)
		_ = form.WriteField("path", "big")
		file, _ := form.CreateFormFile("file", "big")
		_, _ = file.Write(content)
		_ = form.Close()
		first.Do(t, "POST", base+"/v1/file/upload", body.String(), "Content-Type", form.FormDataContentType(), "Expect", "100-continue").OK()
		equal(t, "the download is the upload", bytes.Equal(c.at[2].Get(t, base+"/v1/file/download?path=big").Body, content), true)
		equal(t, "a range", string(first.Do(t, "GET", base+"/v1/file/download?path=big", nil, "Range", "bytes=5-8").Body), string(content[5:9]))
	})

	t.Run("an MCP session", func(t *testing.T) {
		rpc := func(method string, params J) J {
			return J{"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
		}
		hello := J{"protocolVersion": "2025-06-18", "capabilities": J{}, "clientInfo": J{"name": "test", "version": "1"}}
		session := first.Post(t, base+"/mcp", rpc("initialize", hello)).Header.Get("Mcp-Session-Id")
		call := rpc("tools/call", J{"name": "sandbox_execute_bash", "arguments": J{"cmd": "echo in-$SANDBOX_ID"}})
		if reply := c.at[2].Do(t, "POST", base+"/mcp", call, "Mcp-Session-Id", session); session == "" || !bytes.Contains(reply.Body, []byte("in-"+id)) {
			t.Errorf("in the session %q: %d %s", session, reply.Status, reply.Body)
		}
	})

	t.Run("a sandbox reaches no other replica", func(t *testing.T) {
		harness.Need(t, "curl")
		other, _ := c.create(2, nil)
		status := `curl -s -o /dev/null -w '%{http_code}' -H 'Authorization: Bearer ` + token + `' `
		for _, path := range []string{"/sandboxes/" + other + "/v1/sandbox", "/sandboxes/sb-0-default/v1/sandbox", "/v1/sandboxes", "/v1/cluster"} {
			run(t, first, id, status+"$SANDBOX_BASE_URL"+path).OK(J{"stdout": "403"})
		}
		own := `curl -s -H 'Sandhost-Replica: 2' -H 'Sandhost-Peer: x' -d '{"command": "echo in-$SANDBOX_ID"}' $SANDBOX_BASE_URL/v1/bash/exec`
		run(t, first, id, own).OK().Has("data.stdout", "in-"+id)
	})

	t.Run("a port", func(t *testing.T) { testPort(t, c, id) })

	t.Run("the Vercel SDK behind a load balancer", func(t *testing.T) { testVercel(t, c) })

	t.Run("a WebSocket lasts as long as its replica", func(t *testing.T) {
		conn := terminal(t, first, c.at[2], id)
		c.at[1].Kill(t)
		for err := error(nil); err == nil; {
			_, _, err = conn.ReadMessage()
		}
		equal(t, "what a plugin's list leaves out", first.Get(t, "/v2/sandboxes").Header.Get("Sandhost-Unreachable"), "1")
		reply := first.Get(t, "/v2/sandboxes/sessions/"+id+".1").Has("error.message", "is on replica 1, which cannot be reached")
		equal(t, "the status", reply.Status, 503)
	})
}

func testVercel(t *testing.T, c *cluster) {
	harness.Need(t, "node")
	dir := filepath.Join(harness.Root(), "test", "vercel")
	if _, err := os.Stat(filepath.Join(dir, "node_modules", "@vercel", "sandbox")); err != nil {
		harness.Missing(t, `the packages of test/vercel, which "make test" installs`)
	}
	// The first three requests make a sandbox on each replica. After that, replica 1 gets only what is forwarded.
	var turn atomic.Int64
	balancer := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		n := turn.Add(1) - 1
		if n >= 3 {
			n = n % 2 * 2
		}
		target, _ := url.Parse(c.at[n].URL)
		r.SetURL(target)
	}})
	defer balancer.Close()
	node := exec.CommandContext(t.Context(), "node", "--import", "./loopback.mjs", "--test-reporter=tap", "replicas.test.mjs")
	node.Dir, node.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "SANDBOX_BASE_URL=" + balancer.URL, "AUTH_TOKEN=" + token}
	if output, err := node.CombinedOutput(); err != nil || !bytes.Contains(output, []byte("# pass 1")) {
		t.Errorf("%v\n%s", err, output)
	}
}
