package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"
)

const (
	// maxReply holds both of a command's streams in base64, at three times the
	// server's default limits.output_disk.
	maxReply      = 513 << 20
	maxErrorReply = 64 << 10
	// replyPatience is how long a server may take to start a reply, beyond what
	// the request asks it to wait.
	replyPatience = time.Minute
	// outagePatience is how long a request that is safe to repeat is repeated.
	outagePatience = 30 * time.Second
)

// apiError is a server's refusal.
type apiError struct {
	status  int
	message string
	// errno names the cause of a failed file operation, such as ENOENT.
	errno string
}

func (e *apiError) Error() string { return e.message }

func statusOf(err error) int {
	if e, ok := errors.AsType[*apiError](err); ok {
		return e.status
	}
	return 0
}

// linkError is a request without a whole reply. The server may have acted on it.
type linkError struct {
	server *url.URL
	cause  error
}

func (e *linkError) Error() string {
	cause := e.cause
	if inner, ok := errors.AsType[*url.Error](cause); ok {
		cause = inner.Err
	}
	return fmt.Sprintf("no answer from %s: %v; check that the server runs, and --url or SANDBOX_BASE_URL", e.server, cause)
}

func (e *linkError) Unwrap() error { return e.cause }

// transient reports whether a failure is the network's or a gateway's.
func transient(err error) bool {
	_, lost := errors.AsType[*linkError](err)
	status := statusOf(err)
	return lost || status == http.StatusBadGateway || status == http.StatusServiceUnavailable || status == http.StatusGatewayTimeout
}

type envelope struct {
	Success bool            `json:"success"`
	Message string          `json:"message"`
	Hint    string          `json:"hint"`
	Data    json.RawMessage `json:"data"`
}

func (e envelope) failure(status int) error {
	var file struct {
		Message string `json:"message"`
		Errno   string `json:"errno_name"`
	}
	_ = json.Unmarshal(e.Data, &file) // only file operations have these
	message := cmp.Or(file.Message, e.Message, "the server gave no reason for a failure")
	if e.Hint != "" {
		message += " (" + e.Hint + ")"
	}
	return &apiError{status: status, message: message, errno: file.Errno}
}

func (c *Client) endpoint(route string, query url.Values) *url.URL {
	u := c.base.JoinPath(route)
	u.RawQuery = query.Encode()
	return u
}

func (c *Client) header() http.Header {
	header := http.Header{}
	if c.token != "" {
		header.Set("Authorization", "Bearer "+c.token)
	}
	if c.accept != "" {
		header.Set("Accept", c.accept)
	}
	if c.Team != "" {
		header.Set("Sandhost-Team", c.Team)
	}
	if c.Replica != "" {
		header.Set("Sandhost-Replica", c.Replica)
	}
	return header
}

// send returns a response with status 200, whose body the caller closes.
func (c *Client) send(ctx context.Context, method string, to *url.URL, contentType string, body io.Reader) (*http.Response, error) {
	request, err := c.newRequest(ctx, method, to, contentType, body)
	if err != nil {
		return nil, err
	}
	return c.do(request)
}

func (c *Client) newRequest(ctx context.Context, method string, to *url.URL, contentType string, body io.Reader) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, method, to.String(), body)
	if err != nil {
		return nil, err
	}
	if request.Header = c.header(); contentType != "" {
		request.Header.Set("Content-Type", contentType)
	}
	return request, nil
}

// do is [Client.send] for a request that is ready.
func (c *Client) do(request *http.Request) (*http.Response, error) {
	response, err := c.http.Do(request)
	if err != nil {
		return nil, &linkError{c.base, err}
	}
	if response.StatusCode != http.StatusOK {
		defer response.Body.Close()
		return nil, c.refusal(response)
	}
	return response, nil
}

// refusal explains a response with an unwanted status.
func (c *Client) refusal(response *http.Response) error {
	var reply envelope
	_ = json.NewDecoder(io.LimitReader(response.Body, maxErrorReply)).Decode(&reply) // a proxy's page is not JSON
	status := response.StatusCode
	switch {
	case status == http.StatusUnauthorized && c.token == "":
		return &apiError{status: status, message: fmt.Sprintf("%s wants a token; set AUTH_TOKEN or use --token-file", c.base)}
	case status == http.StatusUnauthorized:
		return &apiError{status: status, message: fmt.Sprintf("%s refused the token; check AUTH_TOKEN or --token-file", c.base)}
	case response.Header.Get("Location") != "":
		return &apiError{status: status, message: fmt.Sprintf("%s redirects to %.200s; change --url to match", c.base, response.Header.Get("Location"))}
	case reply.Message == "":
		return &apiError{status: status, message: fmt.Sprintf("%s answered %s", c.base, response.Status)}
	}
	return reply.failure(status)
}

// decode reads the data of a reply into out, unless that is nil, and returns its hint.
func (c *Client) decode(body io.Reader, out any) (string, error) {
	data, err := io.ReadAll(io.LimitReader(body, maxReply+1))
	if err != nil {
		return "", &linkError{c.base, err}
	}
	if len(data) > maxReply {
		return "", fmt.Errorf("a reply from %s is larger than the limit of %d MiB", c.base, maxReply>>20)
	}
	var reply envelope
	if err = json.Unmarshal(data, &reply); err == nil && !reply.Success {
		return "", reply.failure(http.StatusOK)
	}
	if err == nil && out != nil {
		err = json.Unmarshal(reply.Data, out)
	}
	if err != nil {
		return "", fmt.Errorf("%s does not answer as Sandhost does: %w", c.base, err)
	}
	return reply.Hint, nil
}

// exchange POSTs in, or GETs if it is nil, and returns the reply's hint. The
// request is one that the server may hold for as long as wait.
func (c *Client) exchange(ctx context.Context, route string, wait time.Duration, in, out any) (string, error) {
	method := http.MethodGet
	if in != nil {
		method = http.MethodPost
	}
	return c.request(ctx, method, c.endpoint(route, nil), wait, in, out)
}

// request is an exchange with any method and address.
func (c *Client) request(ctx context.Context, method string, to *url.URL, wait time.Duration, in, out any) (string, error) {
	body, err := encodeBody(in)
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	// Only the start of a reply is timed: a large one may take long on a slow link.
	silence := time.AfterFunc(wait+replyPatience, func() { cancel(fmt.Errorf("it was silent for %v", wait+replyPatience)) })
	response, err := c.send(ctx, method, to, "application/json", body)
	silence.Stop()
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	return c.decode(response.Body, out)
}

// encodeBody returns in as JSON, or nothing for nil.
func encodeBody(in any) (*bytes.Buffer, error) {
	body := &bytes.Buffer{}
	if in == nil {
		return body, nil
	}
	encoder := json.NewEncoder(body)
	encoder.SetEscapeHTML(false)
	return body, encoder.Encode(in)
}

// call is an exchange that the server answers promptly.
func (c *Client) call(ctx context.Context, route string, in, out any) error {
	_, err := c.exchange(ctx, route, 0, in, out)
	return err
}

// persist repeats a request that is safe to repeat until an outage is over.
func persist(ctx context.Context, attempt func() error) error {
	err := attempt()
	deadline := time.Now().Add(outagePatience)
	for pause := 20 * time.Millisecond; transient(err) && time.Now().Before(deadline); pause = min(2*pause, time.Second) {
		select {
		case <-ctx.Done():
			return err
		case <-time.After(pause):
		}
		err = attempt()
	}
	return err
}
