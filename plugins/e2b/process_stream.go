package main

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// resumeKey is a store key that the process owns. It holds a [resumePoint].
const resumeKey = "resume"

const (
	dataSuffix     = "}}}"
	keepAliveEvent = `{"event":{"keepalive":{}}}`
)

func init() {
	streaming("process_connect", connectProcess)
	pdk.Subscription("process_followed", processFollowed)
}

// outputOffsets is a place in a process's two logs.
type outputOffsets struct {
	Stdout int64 `json:"stdout"`
	Stderr int64 `json:"stderr"`
}

// resumePoint says how much of a process's output had been sent when a client left.
type resumePoint struct {
	Process processRecord `json:"process"`
	From    outputOffsets `json:"from"`
	// Behind says that the client left with output still to be sent, so that the network's buffers likely held more.
	Behind bool `json:"behind,omitempty"`
}

// follower is a client's stream of one process's events.
type follower struct {
	Process processRecord `json:"process"`
	Stream  abi.Handle    `json:"stream"`
	// From is where the stream began.
	From outputOffsets `json:"from"`
}

// saveResumePoint lets the next client go on with the output that this one was not sent. left says that it broke the stream off.
func (f follower) saveResumePoint(t *pdk.Task, left bool) error {
	p := t.Process(f.Process.Handle)
	if err := p.Refresh(); err != nil {
		return err
	}
	sent := outputOffsets{max(f.From.Stdout, p.Stdout.Piped), max(f.From.Stderr, p.Stderr.Piped)}
	return putRecord(t, abi.PutArgs{Owner: p.Handle, Key: resumeKey}, resumePoint{f.Process, sent, left && (sent.Stdout < p.Stdout.End || sent.Stderr < p.Stderr.End)})
}

func startEvent(pid int) string { return `{"event":{"start":{"pid":` + strconv.Itoa(pid) + `}}}` }

func dataPrefix(kind string) string { return `{"event":{"data":{"` + kind + `":` }

var signalNames = map[string]string{"SIGKILL": "killed", "SIGTERM": "terminated", "SIGINT": "interrupt", "SIGHUP": "hangup"}

func endEvent(p abi.Proc) string {
	if p.ExitCode == 0 {
		return `{"event":{"end":{"exitCode":0,"exited":true,"status":"exit status 0"}}}`
	}
	code, status := p.ExitCode, "exit status "+strconv.Itoa(p.ExitCode)
	if name, known := signalNames[p.Signal]; known {
		code, status = -1, "signal: "+name
	} else if p.Signal != "" {
		code, status = -1, "signal: "+p.Signal
	}
	why := status
	if p.Limit != "" {
		why += ": " + p.Limit
	}
	quoted, _ := json.Marshal(why) // a string always can be
	return fmt.Sprintf(`{"event":{"end":{"exitCode":%d,"exited":%t,"status":%q,"error":%s}}}`, code, p.Signal == "", status, quoted)
}

// processFailure returns the error that stands in for the end event of a process that did not end by its own or a client's doing.
func processFailure(p abi.Proc) *rpcError {
	switch {
	case p.StopCause != "":
		return rpcErrorf("unavailable", "the sandbox was killed or reached its end of life while the command ran: %s", p.StopCause)
	case p.TimedOut:
		return rpcTimedOut()
	}
	return nil
}

// replyEnded answers with all the events of a process that has ended.
func replyEnded(t *pdk.Task, p abi.Proc) error {
	args := abi.ReplyArgs{Headers: rpcStreamHeaders}
	body := appendMessage(make([]byte, 0, 256), 0, startEvent(p.PID))
	addOutput := func(kind string, log abi.Log) {
		if log.End == 0 {
			return
		}
		prefix, mark := dataPrefix(kind), "@"+kind
		body = appendPrefix(body, 0, len(prefix)+len(`""`)+base64.StdEncoding.EncodedLen(int(log.End))+len(dataSuffix))
		body = append(body, prefix+`"`+mark+`"`+dataSuffix...)
		args.Splices = append(args.Splices, abi.Splice{Mark: mark, As: abi.AsBase64, Parts: []abi.Part{{Log: log.Handle, To: log.End}}})
	}
	addOutput("stdout", p.Stdout)
	addOutput("stderr", p.Stderr)
	return t.ReplyBytes(args, appendMessage(appendMessage(body, 0, endEvent(p)), rpcEndFlag, "{}"))
}

// followProcess answers with a stream of a process's events, which lasts for at most timeout unless that is 0.
func followProcess(t *pdk.Task, p abi.Proc, start resumePoint, timeout int64) error {
	record, from := start.Process, start.From
	return serveStream(t, keepAliveEvent, func(stream pdk.Stream) error {
		if err := stream.Send(json.RawMessage(startEvent(p.PID))); err != nil {
			return err
		}
		stdout, stderr := "stdout", "stderr"
		if record.Terminal {
			stdout, stderr = "pty", "pty"
		}
		note := ""
		if start.Behind {
			note = "sandhost: the last client left in mid-output; what it had been sent but had not read is not sent again\n"
		}
		if dropped := max(p.Stdout.Start-from.Stdout, 0) + max(p.Stderr.Start-from.Stderr, 0); dropped > 0 {
			note += fmt.Sprintf("sandhost: %d bytes of output were dropped while no client read them\n", dropped)
		}
		if note != "" {
			if err := stream.Send(json.RawMessage(dataPrefix(stderr) + `"` + base64.StdEncoding.EncodeToString([]byte(note)) + `"` + dataSuffix)); err != nil {
				return err
			}
		}
		pipe := func(kind string, log abi.Log, from int64) error {
			_, err := pdk.Do(t, abi.StreamPipe, abi.PipeArgs{
				Stream: stream.Handle, Log: log.Handle, From: max(from, log.Start), As: abi.AsBase64, Prefix: dataPrefix(kind), Suffix: dataSuffix, Lossless: true,
			})
			return err
		}
		err := pipe(stdout, p.Stdout, from.Stdout)
		if err == nil && !record.Terminal {
			err = pipe(stderr, p.Stderr, from.Stderr)
		}
		if err == nil {
			until := []abi.Condition{{When: abi.WhenClosed, Handle: stream.Handle}, {When: abi.WhenExit, Handle: p.Handle}}
			_, err = t.Subscribe(abi.SubscribeArgs{Handler: "process_followed", For: until, Timeout: timeout}, follower{record, stream.Handle, from})
		}
		return err
	})
}

// processFollowed runs when a follower's process has ended, its client has left, or its time has passed.
func processFollowed(t *pdk.Task, f follower, fired abi.Fired) error {
	stream := t.Stream(f.Stream)
	if p := fired.Proc; p != nil {
		failure := processFailure(*p)
		if failure == nil && stream.SendWith(abi.SendArgs{Drain: true}, json.RawMessage(endEvent(*p))) != nil {
			_ = f.saveResumePoint(t, true) // the client has gone, and the process's record may have too
		}
		return endStream(stream, failure)
	}
	// The pipes must end first, or they would send output beyond the resume point.
	_ = stream.SendWith(abi.SendArgs{Drain: true}, json.RawMessage(keepAliveEvent)) // the client may have gone
	err := f.saveResumePoint(t, fired.Index != abi.TimedOut)
	if pdk.Gone(err) {
		return endStream(stream, rpcErrorf("unavailable", "the sandbox was killed or reached its end of life while the command ran"))
	}
	if fired.Index == abi.TimedOut {
		_ = endStream(stream, rpcTimedOut()) // the client may have gone
	}
	return err
}

// connectProcess follows a process from where a client last left it, or else from now.
func connectProcess(t *pdk.Task, in processInput) error {
	timeout, err := rpcTimeout(t)
	if err != nil {
		return err
	}
	record, p, err := findProcess(t, in.Process)
	running := err == nil
	if !running {
		ended, found := findEndedProcess(t, in.Process.PID)
		if !found {
			return err
		}
		p = ended
	}
	resume, left, failed := getRecord[resumePoint](t, p.Handle, resumeKey)
	switch {
	case failed != nil:
		return failed
	case left:
		if _, err := pdk.Do(t, abi.StoreDelete, abi.KeyArgs{Owner: p.Handle, Key: resumeKey}); err != nil {
			return err
		}
		return followProcess(t, p, resume, timeout)
	case !running:
		return err
	}
	return followProcess(t, p, resumePoint{Process: record, From: outputOffsets{p.Stdout.End, p.Stderr.End}}, timeout)
}
