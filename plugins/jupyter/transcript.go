package main

import (
	"bytes"
	"encoding/json"
	"strings"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// maxTranscript bounds what one execute adds to its session's log.
const maxTranscript = 8 << 10

// transcribe writes a short record of an execute to the session's log, which is
// what an operator's console shows. It is for after the reply, and best effort.
func (u *turn) transcribe(ran executeResult) {
	if u.once {
		return
	}
	var record []byte
	add := func(text string, limit int) {
		if limit = max(0, limit-len(record)); len(text) > limit {
			text = strings.ToValidUTF8(text[:limit], "") + "…\n"
		}
		record = append(record, text...)
	}
	add(">>> "+strings.TrimSpace(ran.Code[:min(len(ran.Code), maxTranscript)])+"\n", maxTranscript/4)
	for _, out := range ran.Outputs {
		if len(record) < maxTranscript {
			add(out.summary(u.task), maxTranscript)
		}
	}
	if record[len(record)-1] != '\n' {
		record = append(record, '\n')
	}
	_, _, _ = pdk.Exchange(u.task, abi.LogAppend, abi.HandleArgs{Handle: u.session.Stdout}, record)
}

// summary is the start of an output, as text.
func (o *output) summary(t *pdk.Task) string {
	if o.Text != nil {
		var text strings.Builder
		for _, part := range o.Text.Parts {
			if part.Field != "" || text.Len() > maxTranscript {
				return text.String() + "[a long " + o.Name + "]\n"
			}
			if text.WriteString(part.Text); part.Log != "" {
				data, _ := t.ReadLog(part.Log, part.From, min(part.To, part.From+maxTranscript+1))
				text.Write(data)
			}
		}
		return text.String()
	}
	if len(o.Traceback) > 0 {
		return strings.Join(o.Traceback, "\n") + "\n"
	}
	var bundle struct {
		Plain string `json:"text/plain"`
	}
	raw, _ := o.Data.(json.RawMessage)
	// Most results are short and have no escapes, and their reply waits for this.
	if rest, ok := bytes.CutPrefix(raw, []byte(`{"text/plain":"`)); ok {
		if text, _, _ := bytes.Cut(rest, []byte{'"'}); len(text) > 0 && bytes.IndexByte(text, '\\') < 0 {
			return string(text) + "\n"
		}
	}
	if json.Unmarshal(raw, &bundle) == nil && bundle.Plain != "" {
		return bundle.Plain + "\n"
	}
	return "[" + o.Type + "]\n"
}
