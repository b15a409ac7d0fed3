package pdktest

import "github.com/sandhost/sandhost/abi"

// attached is the process whose streams a WebSocket carries.
type attached struct {
	process *Process
	sent    [2]int64
}

func (h *Host) newAttached(args abi.Attach) (*attached, error) {
	p, err := find[*Process](h, args.Proc, "process")
	if err != nil {
		return nil, err
	}
	a := &attached{p, [2]int64{args.Stdout, args.Stderr}}
	for i, offset := range a.sent {
		if end := int64(len(p.logs[i].data)); offset < 0 || offset > end {
			return nil, abi.Errorf(abi.CodeInvalid, "a log of %d bytes has no offset %d", end, offset)
		}
	}
	return a, nil
}

// flush sends what the attached process has printed, if there is one.
func (r *Reply) flush() {
	if r.attached == nil || r.Ended() {
		return
	}
	for i, l := range r.attached.process.logs {
		if data, from := l.read(r.attached.sent[i], never); len(data) > 0 {
			r.take(append(abi.AppendHead(nil, byte(abi.ChannelStdout+i), from), data...))
			r.attached.sent[i] = from + int64(len(data))
		}
	}
}

// SendStdin writes to the process of an [abi.Attach], as its client would, and
// with eof ends its stdin. [Reply.Messages] gets the process's output as binary
// messages, but not the host's reports on stdin.
func (r *Reply) SendStdin(input string, eof bool) {
	h := r.host
	h.t.Helper()
	if r.attached == nil || r.Ended() {
		h.t.Fatalf("pdktest: handler %q has no WebSocket with a process attached; it replied %d %s", r.handler, r.Status, r.Body)
	}
	if err := r.attached.process.feed(input, abi.WriteArgs{Close: eof}); err != nil {
		h.t.Errorf("pdktest: %v", err)
	}
	h.settle()
}
