// Package client is the logic of sandhost's exec, run, attach, cp, url, sandbox,
// snapshot and image. It uses only the public HTTP API, so it works from another machine.
package client

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"
	"unicode"
)

// Exit codes that are not the remote program's own.
const (
	// ExitTimeout is that of timeout(1).
	ExitTimeout = 124
	// ExitFailure says that the client failed, as it does for env(1) and docker run.
	ExitFailure = 125
	// exitSignal plus a signal's number is how shells report that signal.
	exitSignal = 128
)

const (
	connectTimeout = 10 * time.Second
	// maxToken leaves room for a JWT with many claims.
	maxToken = 16 << 10
)

// Streams are the client's own standard files.
type Streams struct {
	In, Out, Err *os.File
}

// Client talks to one server on behalf of one command line.
type Client struct {
	// Replica, if set, is the number of the server of a cluster that is to answer.
	Replica string
	// Team, if set, is the one for which the operator acts.
	Team string

	base   *url.URL
	token  string
	dialer *net.Dialer
	http   *http.Client
	std    Streams
	// accept, if set, is the type of reply that requests ask for.
	accept string
}

// New returns a client of the server at address, which may have a path prefix.
func New(address, token string, std Streams) (*Client, error) {
	base, err := url.Parse(strings.TrimRight(address, "/"))
	// A bad address is not repeated, as it may hold a secret.
	switch {
	case err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https":
		return nil, errors.New("the server's URL must be like http://127.0.0.1:8080 or https://HOST/PREFIX")
	case base.User != nil || base.RawQuery != "" || base.Fragment != "":
		return nil, errors.New("the server's URL may not have a user, query or fragment; a token goes in AUTH_TOKEN or --token-file")
	case strings.ContainsFunc(token, unicode.IsControl):
		return nil, errors.New("the token must be one line, without control characters")
	}
	// Transfers have no time limit, so keep-alive probes are what finds a dead link.
	dialer := &net.Dialer{Timeout: connectTimeout, KeepAliveConfig: net.KeepAliveConfig{
		Enable: true, Idle: 10 * time.Second, Interval: 5 * time.Second, Count: 4,
	}}
	return &Client{base: base, token: token, dialer: dialer, std: std, http: &http.Client{
		Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, DialContext: dialer.DialContext, TLSHandshakeTimeout: connectTimeout,
			MaxIdleConnsPerHost: 4, IdleConnTimeout: 30 * time.Second, DisableCompression: true,
		},
		// Following a redirect would turn a POST into a GET, with a baffling error.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

// ReadToken returns the token that a file holds.
func ReadToken(path string) (string, error) {
	data, err := readFile(path, maxToken)
	if err != nil {
		return "", fmt.Errorf("reading the token: %w", err)
	}
	token := strings.TrimSpace(string(data))
	if token == "" {
		return "", fmt.Errorf("the token file %s is empty", path)
	}
	return token, nil
}

func readFile(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, limit+1))
	if err == nil && int64(len(data)) > limit {
		return nil, fmt.Errorf("%s is larger than the limit of %d bytes", path, limit)
	}
	return data, err
}

// note tells the user something, apart from the remote program's stdout.
func (c *Client) note(format string, args ...any) {
	fmt.Fprintln(c.std.Err, "sandhost:", OneLine(fmt.Sprintf(format, args...)))
}

// OneLine keeps text that a server chose from breaking a line or steering the terminal.
func OneLine(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}
