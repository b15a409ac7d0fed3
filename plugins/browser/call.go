package main

import (
	"encoding/json"
	"errors"
	"net/url"
	"strings"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// answerTime bounds the wait for a bridge that is stuck. It is more than any timeout that a request can have.
const answerTime = 65 * time.Minute

// hintHeader has the hint of a reply that is not JSON.
const hintHeader = "X-Sandhost-Hint"

// request is the Request of bridge/main.cjs.
type request struct {
	Op    string `json:"op"`
	Input any    `json:"input"`
	File  string `json:"file,omitempty"`
	// NoHint says that a successful reply has no field for a hint, so the bridge keeps its notes for a later one.
	NoHint bool `json:"no_hint,omitempty"`
	// label shows the request in the console.
	label string
}

// head is the Head of bridge/main.cjs.
type head struct {
	Status  int    `json:"status"`
	Message string `json:"message"`
	Field   string `json:"field"`
	Hint    string `json:"hint"`
}

// dial connects to the bridge and sends a request. The task owns the socket, so the bridge hears if the client goes.
func (b browser) dial(r request) (pdk.Socket, error) {
	line, err := json.Marshal(r)
	if err != nil {
		return pdk.Socket{}, err
	}
	sock, err := b.task.Process(b.State.Proc).Dial(b.State.Socket, abi.ProtocolLines, closeTime)
	if err == nil {
		err = b.task.Move(sock.Handle, "")
	}
	if err == nil {
		err = sock.Send(line, []byte{'\n'})
	}
	return sock, err
}

// call has the bridge perform an operation, and returns its data.
func (b browser) call(r request) (data pdk.Frame, err error) {
	t := b.task
	if r.label != "" {
		activity := t.BeginActivity(abi.NewActivity{Label: r.label, Kind: "browser", Proc: b.State.Proc})
		defer func() { endActivity(activity, err) }()
	}
	lines, err := b.exchange(r)
	if pdk.Gone(err) || abi.CodeOf(err) == abi.CodeClosed {
		return data, b.explainLoss()
	} else if err != nil {
		return data, err
	}
	var h head
	if err := decode(t, lines[0], &h); err != nil {
		return data, err
	}
	t.AddHint(h.Hint)
	if h.Status != 0 {
		return data, &pdk.Failure{Status: h.Status, Message: h.Message, Field: h.Field}
	}
	return lines[1], nil
}

// exchange returns the two lines of the bridge's reply.
func (b browser) exchange(r request) (lines []pdk.Frame, _ error) {
	sock, err := b.dial(r)
	if err != nil {
		return nil, err
	}
	for len(lines) < 2 {
		fired, err := b.task.Wait(answerTime, sock.Readable())
		if err != nil {
			return nil, err
		} else if fired.Index == abi.TimedOut {
			return nil, pdk.Fail(504, "the browser does not answer; POST /v1/browser/restart")
		}
		messages, err := sock.Receive()
		if err != nil {
			return nil, err
		}
		for _, frames := range messages {
			lines = append(lines, frames[0])
		}
	}
	return lines, nil
}

// explainLoss returns the error of a request whose bridge has gone. It is not sent again, as it may have had its effect.
func (b browser) explainLoss() error {
	p := b.task.Process(b.State.Proc)
	how := "was closed or restarted"
	if p.Wait(closeTime) == nil && !p.Running {
		how = howEnded(b.task, p)
	}
	return pdk.Fail(503, "the browser %s during this request; the next one starts it again", how)
}

// ask is [browser.call] for data that the plugin reads.
func (b browser) ask(r request, result any) error {
	data, err := b.call(r)
	if err != nil {
		return err
	}
	return decode(b.task, data, result)
}

// decode reads a line of JSON into the plugin's memory, which all sandboxes share.
func decode(t *pdk.Task, line pdk.Frame, v any) (err error) {
	const maxDecoded = 4 << 20
	if line.Size > maxDecoded {
		return pdk.Fail(502, "the browser's reply has more than %d MiB", maxDecoded>>20)
	}
	if line.Log != "" {
		if line.Data, err = t.ReadLog(line.Log, 0, int64(line.Size)); err != nil {
			return err
		}
	}
	return json.Unmarshal(line.Data, v)
}

// verbatim returns a line of JSON for the host to copy into a reply.
func verbatim(line pdk.Frame) pdk.Text {
	if line.Log != "" {
		return pdk.LogText(line.Log, 0, int64(line.Size), abi.AsRaw)
	}
	return pdk.Text{Parts: []abi.Part{{Text: string(line.Data)}}, As: abi.AsRaw}
}

// openForReply is [openBrowser], and also tells of any restart in the reply's hint.
func openForReply(t *pdk.Task) (browser, error) {
	b, err := openBrowser(t)
	if err != nil {
		return b, err
	}
	return b, b.tellOfRestart()
}

// pass answers a request with the bridge's data.
func pass(t *pdk.Task, r request) (pdk.Text, error) {
	b, err := openForReply(t)
	if err != nil {
		return pdk.Text{}, err
	}
	data, err := b.call(r)
	return verbatim(data), err
}

// replyWithFile returns the handler of an operation that writes the reply's body to a file, and whose data is its headers.
func replyWithFile(op string) func(*pdk.Task, json.RawMessage) (any, error) {
	return func(t *pdk.Task, in json.RawMessage) (any, error) {
		b, err := openBrowser(t)
		if err != nil {
			return nil, err
		}
		folder, err := t.Scratch("")
		if err != nil {
			return nil, err
		}
		var sent map[string]string
		reply := abi.FileReplyArgs{Path: folder.Path + "/reply", Headers: map[string]string{"Cache-Control": "no-store"}}
		if err := b.ask(request{Op: op, Input: in, File: reply.Path, NoHint: true}, &sent); err != nil {
			return nil, err
		}
		// The bridge runs in the sandbox, so it chooses no other header, and no type that is a page.
		for _, name := range []string{"X-Image-Width", "X-Image-Height", "X-Screen-Width", "X-Screen-Height"} {
			if sent[name] != "" {
				reply.Headers[name] = sent[name]
			}
		}
		if kind := sent["Content-Type"]; kind == "image/png" || kind == "image/jpeg" || kind == "application/x-ns-proxy-autoconfig" {
			reply.Headers["Content-Type"] = kind
		}
		if hint := strings.TrimSpace(b.State.Notice + " " + sent[hintHeader]); hint != "" {
			reply.Headers[hintHeader] = hint
		}
		return nil, t.ReplyFile(reply)
	}
}

// action answers with its data also beside the envelope's fields, as AIO Sandbox does.
func action(t *pdk.Task, in json.RawMessage) (any, error) {
	type performed struct {
		Status string `json:"status"`
		Action string `json:"action_performed"`
	}
	b, err := openForReply(t)
	if err != nil {
		return nil, err
	}
	var data performed
	if err := b.ask(request{Op: "action", Input: in, label: label("action", in)}, &data); err != nil {
		return nil, err
	}
	return nil, t.ReplyJSON(200, struct {
		pdk.Envelope
		performed
	}{t.Envelope(data), data})
}

func captcha(*pdk.Task, struct{}) (any, error) {
	return nil, pdk.Fail(501, "Sandhost does not detect CAPTCHAs. Look at GET /v1/browser/screenshot, have a person solve it at the vnc_url "+
		"of GET /v1/browser/info, and wait for the next page with POST /v1/browser/page/wait")
}

// label says what a request does. It is stored, so it leaves out typed text, and a URL's password and query.
func label(op string, input json.RawMessage) string {
	var in struct {
		ActionType               string `json:"action_type"`
		Type, URL, Selector      string
		Expression, Script, Path string
	}
	_ = json.Unmarshal(input, &in) // the host has checked it
	address := ""
	if u, err := url.Parse(in.URL); err == nil && u.Opaque == "" {
		address = (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}).String()
	}
	words := strings.ReplaceAll(strings.TrimPrefix(op, "tool_"), "_", " ")
	for _, detail := range []string{in.ActionType, in.Type, address, in.Selector, in.Expression, in.Script, in.Path} {
		if detail != "" {
			words += " " + detail
		}
	}
	return words
}

// endActivity records only the outcome, since an error can quote what was typed.
func endActivity(activity pdk.Activity, err error) {
	outcome := abi.OutcomeOK
	if failure, ok := errors.AsType[*pdk.Failure](err); ok && failure.Status == 504 {
		outcome = abi.OutcomeTimeout
	} else if err != nil {
		outcome = abi.OutcomeError
	}
	activity.End(outcome, nil, nil)
}
