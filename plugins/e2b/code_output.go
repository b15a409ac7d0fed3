package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

const (
	// maxDecoded bounds a rich output, which is read into this module. Text stays in the host, which splices at most maxEvent.
	maxDecoded, maxEvent = 24 << 20, 31 << 20
	eventEnd             = "\n\n"
)

// resultFields maps MIME types to the fields of E2B's results. Any other type goes in "extra".
var resultFields = map[string]string{
	"text/plain": "text", "text/html": "html", "text/markdown": "markdown", "image/svg+xml": "svg", "image/png": "png", "image/jpeg": "jpeg",
	"application/pdf": "pdf", "text/latex": "latex", "application/json": "json", "application/javascript": "javascript", "e2b/data": "data", "e2b/chart": "chart",
}

var colorCodes = regexp.MustCompile("\x1b\\[[0-9;]*m")

// cellOutput is a Jupyter output.
type cellOutput struct {
	Type      string                     `json:"output_type"`
	Name      string                     `json:"name"`
	Text      string                     `json:"text"`
	Data      map[string]json.RawMessage `json:"data"`
	Ename     string                     `json:"ename"`
	Evalue    string                     `json:"evalue"`
	Traceback []string                   `json:"traceback"`
}

// cellStream answers a client with a cell's outputs, one JSON object a line.
// Its methods ignore a client that has gone, which the next wait finds.
type cellStream struct {
	task   *pdk.Task
	stream pdk.Stream
	// count is the cell's number in its context, and failed says that an error has been sent.
	count  int
	failed bool
}

// openCell counts a cell that has begun, and begins the reply.
func openCell(t *pdk.Task, c *codeContext) (*cellStream, error) {
	now, err := changeContext(t, c.ID, func(now *codeContext) {
		if now.Session == c.Session {
			now.Cells++
		}
	})
	if err != nil {
		return nil, err
	}
	stream, err := t.OpenStream(abi.StreamArgs{
		Headers: map[string]string{"Content-Type": "application/x-ndjson"}, KeepAlive: &abi.KeepAlive{After: 15_000, Text: `{"type":"keepalive"}` + "\n"},
		BreakOnStop: true, // which is how the SDKs learn that the sandbox was killed
	})
	return &cellStream{task: t, stream: stream, count: now.Cells}, err
}

func (s *cellStream) disconnected() abi.Condition {
	return abi.Condition{When: abi.WhenClosed, Handle: s.stream.Handle}
}

func (s *cellStream) text(name string, text pdk.Text) {
	_ = s.stream.Line(struct {
		Type      string   `json:"type"`
		Text      pdk.Text `json:"text"`
		Timestamp int64    `json:"timestamp"`
	}{name, text, s.task.Date().UnixNano()})
}

func (s *cellStream) note(text string) { s.text("stderr", pdk.Literal("[sandhost] "+text+"\n")) }

func (s *cellStream) error(name, value, traceback string) {
	s.failed = true
	_ = s.stream.Line(map[string]string{"type": "error", "name": name, "value": value, "traceback": traceback})
}

func (s *cellStream) output(out cellOutput) {
	switch out.Type {
	case "stream":
		s.text(out.Name, pdk.Literal(out.Text))
	case "error":
		s.error(out.Ename, out.Evalue, colorCodes.ReplaceAllString(strings.Join(out.Traceback, "\n"), ""))
	case "execute_result", "display_data", "update_display_data":
		result, extra := map[string]any{"type": "result", "is_main_result": out.Type == "execute_result"}, map[string]any{}
		for mime, value := range out.Data {
			if field := resultFields[mime]; field != "" {
				result[field] = value
			} else {
				extra[mime] = value
			}
		}
		// E2B shows a string without its quotes.
		if text := ""; json.Unmarshal(out.Data["text/plain"], &text) == nil && len(text) > 1 && strings.ContainsAny(text[:1], `'"`) && text[0] == text[len(text)-1] {
			result["text"] = text[1 : len(text)-1]
		}
		if len(extra) > 0 {
			result["extra"] = extra
		}
		_ = s.stream.Line(result)
	}
}

// decodeLog reads a range of a log as JSON.
func decodeLog(t *pdk.Task, log abi.Handle, from, to int64, value any) error {
	if to-from > maxDecoded {
		return fmt.Errorf("an output of %d MiB is left out; the limit is %d MiB", (to-from)>>20, maxDecoded>>20)
	}
	data := make([]byte, 0, to-from)
	for from < to {
		piece, err := t.ReadLog(log, from, to)
		if err != nil || len(piece) == 0 {
			return cmp.Or(err, fail(500, "the output was cut short"))
		}
		data, from = append(data, piece...), from+int64(len(piece))
	}
	return json.Unmarshal(data, value)
}

// relay passes on the server-sent events that a language's handler writes to a log, and returns the last.
func (s *cellStream) relay(log abi.Handle) (last languageReply, _ error) {
	const (
		isEvent = iota + 1
		isTooLong
		isEnd
	)
	t, skipping, ended := s.task, false, false
	for from := int64(0); ; {
		fired, err := t.Wait(0, s.disconnected(), abi.Condition{When: abi.WhenMatch, Handle: log, Offset: from, Text: eventEnd},
			abi.Condition{When: abi.WhenOutput, Handle: log, Offset: from + maxEvent, As: abi.AsRaw}, abi.Condition{When: abi.WhenEnded, Handle: log})
		switch {
		case err != nil:
			return last, err
		case fired.Index == isEnd && !ended:
			ended = true // the last events may have come after the wait looked for one
		case fired.Closed || fired.Index != isEvent && fired.Index != isTooLong:
			return last, fail(500, "the interpreter ended without a result")
		case fired.Index == isTooLong:
			if !skipping {
				s.note(fmt.Sprintf("an output of more than %d MiB is left out", maxEvent>>20))
			}
			from, skipping = from+maxEvent-1, true
		case skipping:
			from, skipping = fired.Offset+int64(len(eventEnd)), false
		default:
			if done, err := s.relayEvent(log, from, fired.Offset, &last); done || err != nil {
				return last, err
			}
			from = fired.Offset + int64(len(eventEnd))
		}
		if _, err := pdk.Do(t, abi.LogTrim, abi.TrimArgs{Log: log, To: from}); err != nil {
			return last, err
		}
	}
}

// relayEvent passes on the event in a range of the log. If it is the last one, it goes in last instead.
func (s *cellStream) relayEvent(log abi.Handle, from, to int64, last *languageReply) (done bool, _ error) {
	const headBytes, dataField = 128, "\ndata: "
	head, err := s.task.ReadLog(log, from, min(to, from+headBytes))
	name, data, isEvent := bytes.Cut(head, []byte(dataField))
	if err != nil || !isEvent { // a keep-alive
		return false, err
	}
	from += int64(len(name) + len(dataField))
	if string(name) != "event: "+pdk.EventOutput {
		return true, decodeLog(s.task, log, from, to, last)
	}
	for _, name := range []string{"stdout", "stderr"} {
		if bytes.HasPrefix(data, []byte(`{"output_type":"stream","name":"`+name+`"`)) {
			s.text(name, pdk.Text{Parts: []abi.Part{{Log: log, From: from, To: to, Field: "text"}}})
			return false, nil
		}
	}
	var out cellOutput
	if err := decodeLog(s.task, log, from, to, &out); err != nil {
		s.note(err.Error())
	} else {
		s.output(out)
	}
	return false, nil
}

// finish sends the error and the hint that only the last event has, and ends the reply.
func (s *cellStream) finish(last languageReply, err error) {
	switch data := last.Data; {
	case err != nil:
		s.error("ExecutionError", err.Error(), "")
	case data == nil:
		s.error("ExecutionError", last.Message, "")
	case data.Status != "ok" && !s.failed:
		s.exited(data.ExitCode)
	}
	if last.Hint != "" {
		s.note(last.Hint)
	}
	if data := last.Data; data != nil {
		s.count = cmp.Or(data.Count, s.count)
		if late := data.LateStdout + data.LateStderr + plainText(data.LateOutputs); late != "" {
			// E2B's API has no place for it, and in stdout or among the results it would pass for this cell's.
			s.note("Earlier cells put this out after their end:\n" + strings.TrimSuffix(late, "\n"))
		}
	}
	s.end()
}

// plainText joins the text of outputs.
func plainText(outputs []cellOutput) string {
	var all strings.Builder
	for _, out := range outputs {
		all.WriteString(out.Text)
		if text := ""; json.Unmarshal(out.Data["text/plain"], &text) == nil {
			all.WriteString(text + "\n")
		} else if out.Type == "error" {
			all.WriteString(out.Ename + ": " + out.Evalue + "\n")
		}
	}
	return all.String()
}

func (s *cellStream) exited(status int) {
	s.error("ExitStatus", fmt.Sprintf("the code ended with exit status %d", status), "")
}

func (s *cellStream) end() {
	_ = s.stream.Line(map[string]any{"type": "number_of_executions", "execution_count": s.count})
	_ = s.stream.Line(map[string]string{"type": "end_of_execution"})
	_ = s.stream.Close()
}
