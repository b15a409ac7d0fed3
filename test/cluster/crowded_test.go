package cluster_test

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func TestAForwardedRequestForAPortCountsWhereItEnters(t *testing.T) {
	t.Parallel()
	harness.Need(t, "node")
	c := newCluster(t, harness.Namespace, "")
	owner := c.start(1, 2)
	entry := harness.Start(t, harness.Options{
		Config: c.config(2) + c.ports(0) + "\nmax_connections = 1", Token: token, Isolation: virtual, OwnPythons: true,
		Args: []string{"--listen", harness.ReplicaAddress(c.addresses, 0)}, Env: []string{"SANDHOST_REPLICA=0"},
	})
	owner.Post(t, "/v1/bash/exec", J{"command": `node -e "$APP"`, "env": J{"APP": app}, "async_mode": true}).OK()
	u, err := url.Parse(owner.Get(t, "/v1/ports/3000").OK().Text("data.url"))
	if err != nil {
		t.Fatal(err)
	}
	status := func(s *harness.Server) int { return s.Do(t, "GET", u.Path, nil, "Host", u.Host).Status }
	// open sends a request's head and nothing more, and leaves its connection open.
	open := func(method, path, headers string) int {
		conn, err := net.Dial("tcp", strings.TrimPrefix(entry.URL, "http://"))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { conn.Close() })
		fmt.Fprintf(conn, "%s %s HTTP/1.1\r\nHost: %s\r\n%s\r\n\r\n", method, path, u.Host, headers)
		response, err := http.ReadResponse(bufio.NewReader(conn), nil)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		return response.StatusCode
	}
	harness.Eventually(t, "the program listens", func() bool { return status(owner) == 200 })

	equal(t, "the status without the URL's token or the body", open("POST", "/", "Content-Length: 9"), 403)
	harness.Eventually(t, "the refused request has left its place to a stream", func() bool {
		return open("GET", u.Path, "Connection: Upgrade\r\nUpgrade: echo") == http.StatusSwitchingProtocols
	})
	equal(t, "the status where the stream entered", status(entry), http.StatusTooManyRequests)
	equal(t, "the status at its owner", status(owner), 200)
}
