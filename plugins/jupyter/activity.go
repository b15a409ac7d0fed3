package main

import (
	"bytes"
	"encoding/json"
	"strconv"
	"strings"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// maxShownText is how much of the end of a large chunk of text the console is given.
const maxShownText = 16 << 10

// activity shows a cell and its output in the operator's console. A nil one shows nothing.
type activity struct {
	pdk.Activity
	task *pdk.Task
	// unsent is the output since the last flush. A short cell's goes with its end, in one operation.
	unsent []byte
}

// beginActivity gives the activity to the session's lock, which lasts as long as the cell even if the request is lost.
func (u *turn) beginActivity(k *kernel, code string) *activity {
	args := abi.NewActivity{Label: code, Kind: "cell", Proc: k.Proc, Interruptible: k.Control == "", Owner: u.lock}
	return &activity{Activity: u.task.BeginActivity(args), task: u.task}
}

func (a *activity) add(text string) {
	const manyBytes = 64 << 10
	if a == nil {
		return
	}
	if a.unsent = append(a.unsent, text...); len(a.unsent) > manyBytes {
		a.flush()
	}
}

func (a *activity) flush() {
	if a != nil {
		a.Write(a.unsent)
		a.unsent = a.unsent[:0]
	}
}

// end takes a status such as [statusOK], each of which is also an [abi.Outcome].
func (a *activity) end(status string) { a.End(abi.Outcome(status), nil, a.unsent) }

// addLarge adds the last whole lines of a chunk of text that has stayed in the host.
func (a *activity) addLarge(chunk content) {
	if a == nil {
		return
	}
	encoded, _ := a.task.ReadLog(chunk.Log, int64(chunk.Size-maxShownText), int64(chunk.Size)) // then all of it is left out
	_, encoded, _ = bytes.Cut(encoded, []byte(`\n`))
	var text string
	_ = json.NewDecoder(bytes.NewReader(append([]byte{'"'}, encoded...))).Decode(&text) // likewise
	a.add("[about " + strconv.Itoa(chunk.Size-len(encoded)) + " bytes are left out]\n" + text)
}

// addOutput adds an output that is no stream's.
func (a *activity) addOutput(o *output) {
	if a != nil && o.Text == nil {
		a.add(o.summary() + "\n")
	}
}

// summary is an error or a rich output as plain text.
func (o *output) summary() string {
	if len(o.Traceback) > 0 {
		return strings.Join(o.Traceback, "\n")
	}
	var bundle struct {
		Plain string `json:"text/plain"`
	}
	raw, _ := o.Data.(json.RawMessage)
	// Most results are short and have no escapes, and their reply waits for this.
	if rest, ok := bytes.CutPrefix(raw, []byte(`{"text/plain":"`)); ok {
		if text, _, _ := bytes.Cut(rest, []byte{'"'}); len(text) > 0 && bytes.IndexByte(text, '\\') < 0 {
			return string(text)
		}
	}
	if len(raw) <= maxShownText && json.Unmarshal(raw, &bundle) == nil && bundle.Plain != "" {
		return bundle.Plain
	}
	return "[" + o.Type + "]"
}
