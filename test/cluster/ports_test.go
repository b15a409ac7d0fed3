package cluster_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/url"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

// app tells a request's headers, and echoes what follows an upgrade.
const app = `require("http").createServer((q, r) => r.end(JSON.stringify(q.headers)))
  .on("upgrade", (q, s) => { s.write("HTTP/1.1 101 \r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n"); s.pipe(s); }).listen(3000)`

func testPort(t *testing.T, c *cluster, id string) {
	harness.Need(t, "node")
	first := c.at[0]
	first.Post(t, "/sandboxes/"+id+"/v1/bash/exec", J{"command": `node -e "$APP"`, "env": J{"APP": app}, "async_mode": true}).OK()
	link := func(sandbox string) *url.URL {
		u, err := url.Parse(first.Get(t, "/sandboxes/"+sandbox+"/v1/ports/3000").OK().Text("data.url"))
		if err != nil {
			t.Fatal(err)
		}
		return u
	}
	u := link(id)
	equal(t, "the host", u.Host, id+"--3000.ports.example")
	harness.Eventually(t, "the program listens", func() bool { return first.Do(t, "GET", u.Path, nil, "Host", u.Host).Status == 200 })

	_, foreign := c.create(2, nil)
	for _, s := range c.at {
		for _, credential := range []string{token, foreign} {
			seen := string(s.Do(t, "GET", u.Path, nil, "Host", u.Host, "Authorization", "Bearer "+credential).Body)
			if !strings.Contains(seen, `"host":"`+u.Host) || strings.Contains(seen, credential) || strings.Contains(seen, "sandhost-peer") {
				t.Errorf("the program saw %s", seen)
			}
		}
		if seen := string(s.Do(t, "GET", u.Path, nil, "Host", u.Host, "Authorization", "Basic b3du").Body); !strings.Contains(seen, "Basic b3du") {
			t.Errorf("the program's own credential did not reach it: %s", seen)
		}
		// Forwarding lends a request nothing of a replica's standing.
		for _, path := range []string{"/", "/replica/sandboxes", "/v1/sandboxes"} {
			equal(t, "the status of "+path+" without the URL's token", s.Do(t, "POST", path, J{}, "Host", u.Host).Status, 403)
		}
	}
	own := link("sb-2-default")
	equal(t, "the status of a default sandbox's idle port", first.Do(t, "GET", own.Path, nil, "Host", own.Host).Status, 502)

	// On the second listener the path names the sandbox.
	conn, err := net.Dial("tcp", harness.ReplicaAddress(c.portAddresses, 2))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: any\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n", u.Path)
	in, head := bufio.NewReader(conn), ""
	for err == nil && !strings.HasSuffix(head, "\r\n\r\n") {
		var line string
		line, err = in.ReadString('\n')
		head += line
	}
	if !strings.HasPrefix(head, "HTTP/1.1 101") {
		t.Fatalf("the upgrade got %q, %v", head, err)
	}
	fmt.Fprint(conn, "ping")
	echo, _ := io.ReadAll(io.LimitReader(in, 4))
	equal(t, "the echo", string(echo), "ping")
}
