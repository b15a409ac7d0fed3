package conformance

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/abi"
)

// checkReply holds a call to the rules on replies, before the fake host performs it.
func (r *run) checkReply(t *task, c call) {
	isReply := strings.HasPrefix(c.op, "reply.")
	var args abi.ReplyArgs
	switch {
	case c.op == string(abi.TaskDone) && t.reply != nil && !t.reply.Answered():
		keepFirst(&r.fault, "handler %q ended without a reply; a task that has a request must reply before task.done", t.handler)
	case isReply && t.reply == nil:
		keepFirst(&r.fault, "handler %q replied to %s; only a task that has a request may reply", t.handler, t.origin)
	case isReply && t.reply.Answered():
		keepFirst(&r.fault, "handler %q replied twice; a task replies once", t.handler)
	case c.op == string(abi.ReplySend):
		_ = json.Unmarshal(c.args, &args) // the fake host reports bad arguments
		if err := checkBody(t, args, c.payload); err != nil {
			keepFirst(&r.fault, "handler %q replied with %.80q; %w", t.handler, c.payload, err)
		}
	}
}

// checkBody checks as much of a whole reply as does not depend on what processes print.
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
