package jscmd

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"net/http"
	"syscall"

	"github.com/nlnwa/whatwg-url/url"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
)

// fetch makes a request under the rules that bind curl, and reads the whole response.
func (h *host) fetch(c *command.Call, q *request) (reply, error) {
	outgoing, err := http.NewRequestWithContext(c.Context, q.Method, q.Path, bytes.NewReader(q.body))
	if err != nil {
		return reply{}, err
	}
	for _, header := range q.Headers {
		outgoing.Header.Add(header[0], header[1])
	}
	outgoing.Header.Del("Accept-Encoding") // only gzip could be decoded
	at, redirected := q.Path, false
	client := http.Client{Transport: h.client.Transport, CheckRedirect: func(next *http.Request, earlier []*http.Request) error {
		switch q.Redirect {
		case "manual":
			return http.ErrUseLastResponse
		case "error":
			return errors.New("unexpected redirect")
		}
		at, redirected = next.URL.String(), true
		return h.client.CheckRedirect(next, earlier)
	}}
	response, err := client.Do(outgoing)
	if err != nil {
		return reply{}, errors.Unwrap(err) // without the method and URL that Go puts first
	}
	defer response.Body.Close()
	content := io.Reader(response.Body)
	if response.Header.Get("Content-Encoding") == "gzip" && response.ContentLength != 0 && q.Method != http.MethodHead {
		if content, err = gzip.NewReader(content); err != nil {
			return reply{}, err
		}
	}
	body, err := c.ReadAll(content)
	return reply{body: body, Value: map[string]any{
		"status": response.StatusCode, "statusText": http.StatusText(response.StatusCode), "headers": response.Header, "url": at, "redirected": redirected,
	}}, err
}

// parseURL returns the parts of q.Path, which may be relative to q.Dir. If q.Name is a part, that is first set to q.To.
func parseURL(q *request) (map[string]string, error) {
	const maxURL = 256 << 10
	if len(q.Path)+len(q.Dir)+len(q.To) > maxURL {
		return nil, syscall.E2BIG
	}
	u, err := url.ParseRef(q.Dir, q.Path)
	if err != nil {
		return nil, err
	}
	if set := map[string]func(string){
		"protocol": u.SetProtocol, "username": u.SetUsername, "password": u.SetPassword, "host": u.SetHost, "hostname": u.SetHostname,
		"port": u.SetPort, "pathname": u.SetPathname, "search": u.SetSearch, "hash": u.SetHash,
	}[q.Name]; set != nil {
		set(q.To)
	}
	return map[string]string{
		"href": u.Href(false), "protocol": u.Protocol(), "username": u.Username(), "password": u.Password(), "host": u.Host(),
		"hostname": u.Hostname(), "port": u.Port(), "pathname": u.Pathname(), "search": u.Search(), "hash": u.Hash(),
	}, nil
}
