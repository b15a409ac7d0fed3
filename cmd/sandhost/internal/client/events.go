package client

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"
)

// stream POSTs in and asks for server-sent events. It passes on each "output" event, and treats the last
// event as [Client.exchange] does a reply. The server may take as long as wait to begin.
func (c *Client) stream(ctx context.Context, route string, wait time.Duration, in, out any, onOutput func(output) error) (hint string, _ error) {
	body, err := encodeBody(in)
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	request, err := c.newRequest(ctx, http.MethodPost, c.endpoint(route, nil), "application/json", body)
	if err != nil {
		return "", err
	}
	request.Header.Set("Accept", "text/event-stream")
	silence := time.AfterFunc(wait+replyPatience, func() { cancel(fmt.Errorf("it was silent for %v", wait+replyPatience)) })
	response, err := c.do(request)
	silence.Stop()
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	if !strings.HasPrefix(response.Header.Get("Content-Type"), "text/event-stream") {
		return c.decode(response.Body, out)
	}
	lines := bufio.NewScanner(response.Body)
	lines.Buffer(nil, maxReply)
	for event := ""; lines.Scan(); {
		switch field, value, _ := bytes.Cut(lines.Bytes(), []byte(": ")); {
		case string(field) == "event":
			event = string(value)
		case string(field) != "data":
		case event == "result" || event == "error":
			return c.decode(bytes.NewReader(value), out)
		case event == "output":
			var o output
			if err := json.Unmarshal(value, &o); err != nil {
				return "", fmt.Errorf("%s does not answer as Sandhost does: %w", c.base, cmp.Or(lines.Err(), err))
			} else if err := onOutput(o); err != nil {
				return "", err
			}
		}
	}
	return "", fmt.Errorf("the output ended before the code did: %w", cmp.Or(lines.Err(), errors.New("the sandbox or the server was stopped")))
}
