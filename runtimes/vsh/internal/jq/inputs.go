package jq

import (
	"bytes"
	"io"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
)

const recordSeparator = 0x1e

// inputs is the values of the files, one after another.
type inputs struct {
	*machine
	names      []string
	raw, slurp bool
	// events, if set, takes each value apart for --stream.
	events *filter
	queued []any
	// beforeRead flushes the output, since a read may wait.
	beforeRead func() error

	name            string
	file            io.ReadCloser
	json            *decoder
	slurped, failed bool
}

func (in *inputs) fileName() any {
	switch in.name {
	case "":
		return nil
	case "-":
		return "<stdin>"
	}
	return in.name
}

func (in *inputs) line() int {
	if in.json == nil {
		return 0
	}
	if d := in.json; !in.raw && d.at < len(d.buf) && d.buf[d.at] == '\n' {
		return d.line() + 1
	}
	return in.json.line()
}

// Read is for the decoder.
func (in *inputs) Read(p []byte) (int, error) {
	if err := in.beforeRead(); err != nil {
		return 0, err
	}
	return in.file.Read(p)
}

func (in *inputs) close() {
	if in.file != nil {
		_ = in.file.Close()
		in.file = nil
	}
}

func (in *inputs) open() bool {
	for in.file == nil && len(in.names) > 0 {
		in.name, in.names = in.names[0], in.names[1:]
		f, err := in.call.Open(in.name)
		if err != nil {
			in.call.Warnf("error: Could not open %s: %s", in.name, command.Reason(err))
			in.failed = true
			continue
		}
		in.file, in.json = f, &decoder{machine: in.machine, from: in}
		if mark := []byte("\ufeff"); !in.raw && in.json.has(0) && bytes.HasPrefix(in.json.buf, mark) {
			in.json.at = len(mark)
		}
	}
	return in.file != nil
}

func (in *inputs) next() (v any, found bool, err error) {
	if !in.slurp {
		return in.one()
	} else if in.slurped {
		return nil, false, nil
	}
	in.slurped = true
	all := []any{}
	defer in.release(in.hold(&all))
	for v, found, err = in.one(); found; v, found, err = in.one() {
		in.push(&all, v)
	}
	if in.raw && err == nil {
		v, err = in.join(all, "")
		return v, true, err
	}
	return all, err == nil, err
}

func (in *inputs) one() (v any, found bool, err error) {
	for len(in.queued) == 0 {
		if v, found, err = in.read(); !found || in.events == nil {
			return v, found, err
		}
		mark := in.hold(v)
		events, err := in.collect(in.events).one(nil, v)
		if in.release(mark); err != nil {
			return nil, false, err
		}
		in.queued = events.([]any)
	}
	v, in.queued[0], in.queued = in.queued[0], nil, in.queued[1:]
	return v, true, nil
}

func (in *inputs) read() (v any, found bool, err error) {
	in.settle()
	for ; in.open(); in.close() {
		switch {
		case in.raw:
			v, found = in.rawLine()
		default:
			if _, found = in.json.skipSpace(); found {
				v, err = in.json.value(0)
			}
		}
		if err != nil {
			in.close()
			in.names = nil
			return nil, false, err
		} else if found {
			return v, true, nil
		}
	}
	return nil, false, nil
}

// rawLine goes on into the next file where one ends without a newline, as jq does.
func (in *inputs) rawLine() (any, bool) {
	if !in.json.has(0) {
		return nil, false
	}
	text := in.json.text(in.slurp)
	for !in.slurp && in.json.unterminated && len(in.names) > 0 {
		if in.close(); in.open() {
			text += in.json.text(false)
		}
	}
	return text, true
}
