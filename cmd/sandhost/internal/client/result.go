package client

import (
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// codeResult is the reply of /v1/code/execute.
type codeResult struct {
	Status   string   `json:"status"`
	Outputs  []output `json:"outputs"`
	Stdout   string   `json:"stdout"`
	Stderr   string   `json:"stderr"`
	ExitCode int      `json:"exit_code"`
}

// output is an entry of a notebook's cell.
type output struct {
	Type      string                     `json:"output_type"`
	Name      string                     `json:"name"`
	Text      string                     `json:"text"`
	Data      map[string]json.RawMessage `json:"data"`
	Ename     string                     `json:"ename"`
	Evalue    string                     `json:"evalue"`
	Traceback []string                   `json:"traceback"`
	DisplayID string                     `json:"display_id"`
}

// content returns one form of a result. Notebooks allow a text to come as a list of lines.
func (o output) content(mediaType string) (string, bool) {
	var text string
	if json.Unmarshal(o.Data[mediaType], &text) == nil {
		return text, true
	}
	var lines []string
	err := json.Unmarshal(o.Data[mediaType], &lines)
	return strings.Join(lines, ""), err == nil
}

// exit returns the code of a call of Python's sys.exit, which a kernel reports as an exception.
func (o output) exit() (int, bool) {
	if o.Type != "error" || o.Ename != "SystemExit" {
		return 0, false
	}
	switch o.Evalue {
	case "", "None", "False":
		return 0, true
	}
	code, err := strconv.Atoi(o.Evalue)
	return code & 0xff, err == nil
}

func (r codeResult) exitCode() int {
	if r.Status == "timeout" {
		return ExitTimeout
	}
	for _, o := range r.Outputs {
		if code, ok := o.exit(); ok {
			return code
		}
	}
	if r.Status != "ok" && r.ExitCode == 0 {
		return 1
	}
	return r.ExitCode
}

var (
	colors = regexp.MustCompile("\x1b\\[[0-9;]*m")
	// exitAdvice is what IPython tells a person at its prompt who calls sys.exit.
	exitAdvice = regexp.MustCompile(`(?m)^.*UserWarning: To exit: use 'exit'.*\n(?: +warn\(.*\n)?`)
)

// printer prints a program's outputs, and saves the images among them.
type printer struct {
	client  *Client
	plots   plotFiles
	printed bool
	// complaints is the end of what went to stderr.
	complaints string
	// pending has the displays that were updated, each in its latest form, which a terminal cannot show in place.
	pending []output
}

// maxComplaints is enough to find an exception that the runtime has just printed.
const maxComplaints = 1 << 20

func (p *printer) print(o output) error {
	c := p.client
	p.printed = true
	switch {
	case o.Type == "stream" && o.Name == "stderr":
		p.complaints = p.complaints[max(0, len(p.complaints)-maxComplaints):] + o.Text
		return emit(c.std.Err, []byte(exitAdvice.ReplaceAllString(o.Text, "")))
	case o.Type == "stream":
		return emit(c.std.Out, []byte(o.Text))
	case o.Type == "error":
		return c.presentError(o, p.complaints)
	case o.Type == "update_display_data":
		p.pending = append(slices.DeleteFunc(p.pending, func(old output) bool { return old.DisplayID == o.DisplayID }), o)
		return nil
	}
	return c.presentValue(o, &p.plots)
}

// finish prints what has not come as an event, which with an executor that does not stream is everything.
func (p *printer) finish(r codeResult) error {
	for _, o := range p.pending {
		if err := p.client.presentValue(o, &p.plots); err != nil {
			return err
		}
	}
	if p.printed {
		return nil
	}
	outputs := r.Outputs
	// An add-on may fill stdout and stderr alone. A kernel's stderr only repeats its exception.
	if !slices.ContainsFunc(outputs, func(o output) bool { return o.Type == "stream" && o.Name != "stderr" }) {
		outputs = slices.Insert(outputs, 0, output{Type: "stream", Name: "stdout", Text: r.Stdout})
	}
	if !slices.ContainsFunc(outputs, func(o output) bool { return o.Type == "error" || o.Name == "stderr" }) {
		outputs = append(outputs, output{Type: "stream", Name: "stderr", Text: r.Stderr})
	}
	for _, o := range outputs {
		if err := p.print(o); err != nil {
			return err
		}
	}
	return nil
}

// presentError prints an exception, unless the runtime has printed it, as Node does.
func (c *Client) presentError(o output, printed string) error {
	summary := o.Ename + ": " + o.Evalue
	if _, exited := o.exit(); exited || strings.Contains(printed, summary) {
		return nil
	}
	if len(o.Traceback) > 0 {
		summary = colors.ReplaceAllString(strings.Join(o.Traceback, "\n"), "")
	}
	return emit(c.std.Err, line(summary))
}

func (c *Client) presentValue(o output, plots *plotFiles) error {
	switch path, err := plots.save(o); {
	case err == nil:
		c.note("saved %s", path)
		return nil
	case !errors.Is(err, errNoImage):
		return err
	}
	for _, mediaType := range []string{"text/plain", "text/markdown", "text/html"} {
		if text, ok := o.content(mediaType); ok {
			return emit(c.std.Out, line(text))
		}
	}
	if value := o.Data["application/json"]; value != nil {
		return emit(c.std.Out, line(string(value)))
	}
	return nil
}

func line(text string) []byte { return []byte(strings.TrimSuffix(text, "\n") + "\n") }

// emit skips an empty write, which some files refuse.
func emit(to io.Writer, data []byte) error {
	if len(data) == 0 {
		return nil
	}
	_, err := to.Write(data)
	return err
}
