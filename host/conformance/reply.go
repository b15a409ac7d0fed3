package conformance

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/abi"
)

func replySend(h *host, t *task, args abi.ReplyArgs, body []byte) (abi.None, error) {
	if err := checkMarks(body, args.Splices); err != nil {
		return abi.None{}, err
	}
	if err := checkBody(t, args, body); err != nil {
		keepFirst(&h.fault, "handler %q replied with %.80q; %w", t.handler, body, err)
	}
	return abi.None{}, h.reply(t, args.Status)
}

func replyStream(h *host, t *task, args abi.StreamArgs, _ []byte) (abi.HandleArgs, error) {
	return abi.HandleArgs{Handle: t.handle("stream")}, h.reply(t, args.Status)
}

func replyWebSocket(h *host, t *task, args abi.WebSocketArgs, _ []byte) (abi.HandleArgs, error) {
	stream := t.handle("stream")
	t.follow("a WebSocket", args.Handler, abi.Event{State: args.State, Stream: stream}, []byte("{}"))
	return abi.HandleArgs{Handle: stream}, h.reply(t, 0)
}

func (h *host) reply(t *task, status int) error {
	switch status = cmp.Or(status, 200); {
	case status < 200 || status > 599:
		return malformed{fmt.Errorf("a status is from 200 to 599, not %d", status)}
	case t.event.Request == nil:
		keepFirst(&h.fault, "handler %q replied to %s; only a task that has a request may reply", t.handler, t.origin)
		return abi.Errorf(abi.CodeInvalid, "this task has no request to reply to")
	case t.status != 0:
		keepFirst(&h.fault, "handler %q replied twice; a task replies once", t.handler)
		return abi.Errorf(abi.CodeConflict, "this task has replied already")
	}
	t.status = status
	return nil
}

func checkMarks(payload []byte, splices []abi.Splice) error {
	for _, s := range splices {
		var found bool
		if _, payload, found = bytes.Cut(payload, []byte(`"`+s.Mark+`"`)); !found || s.Mark == "" {
			return malformed{fmt.Errorf("the mark %.64q must be in the payload, in quotes, after the marks before it", s.Mark)}
		}
	}
	return nil
}

// checkBody checks as much of a whole reply as can be known without its logs.
func checkBody(t *task, args abi.ReplyArgs, body []byte) error {
	for name := range args.Headers {
		if strings.EqualFold(name, "Content-Type") {
			return nil
		}
	}
	if !json.Valid(body) && len(body) > 0 && len(args.Splices) == 0 {
		return errors.New("a body that is not JSON needs a Content-Type header")
	}
	if !t.language || cmp.Or(args.Status, 200) != 200 {
		return nil
	}
	var envelope struct {
		Data struct {
			Status string `json:"status"`
		} `json:"data"`
	}
	err := json.Unmarshal(body, &envelope)
	if err != nil && slices.ContainsFunc(args.Splices, func(s abi.Splice) bool { return s.As == abi.AsRaw }) {
		return nil // the result itself is spliced in
	}
	if !slices.Contains([]string{"ok", "error", "timeout"}, envelope.Data.Status) {
		return errors.New(`a language's handler replies with an envelope whose data.status is "ok", "error" or "timeout"`)
	}
	return nil
}
