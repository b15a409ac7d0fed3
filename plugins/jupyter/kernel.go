package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// maxLastWords is how much of its stderr explains a kernel's end.
const maxLastWords = 4 << 10

// kernel is a running kernel. Its process owns its sockets and scratch folder,
// so that one handle moves or closes it all.
type kernel struct {
	Proc  abi.Handle `json:"proc"`
	Shell abi.Handle `json:"shell"`
	IOPub abi.Handle `json:"iopub"`
	// Control is set for a kernel that wants its interrupts as messages.
	Control abi.Handle `json:"control,omitempty"`
	Key     string     `json:"key"`
	// Folder is its scratch folder.
	Folder string `json:"folder"`
	// SetUp says that it has run the set-up of a notebook.
	SetUp bool `json:"set_up,omitempty"`
	// CellEnv says that an R kernel still has the variables of one cell.
	CellEnv bool `json:"cell_env,omitempty"`
}

// busyFile exists while a Python kernel has work pending; see python/busy.py.
func (k *kernel) busyFile() string { return k.Folder + "/busy" }

// folderFile has a Python kernel's working directory, once it has run set-up; see python/directory.py.
func (k *kernel) folderFile() string { return k.Folder + "/cwd" }

// shutDown gives kernels the server's kill grace in which to exit normally; see
// python/shutdown.py. Their owners kill them later, so a failure needs no handling.
func shutDown(t *pdk.Task, kernels ...*kernel) {
	if len(kernels) > 1 {
		for _, k := range kernels {
			_ = t.Process(k.Proc).Signal("SIGTERM", abi.TargetProcess) // so that all exit side by side
		}
	}
	for _, k := range kernels {
		_, _ = pdk.Do(t, abi.ProcSignal, abi.SignalArgs{Proc: k.Proc, Signal: "SIGTERM", Stop: true})
	}
}

// until returns the time left, which is never 0: to a wait that means for ever.
func until(t *pdk.Task, deadline time.Time) time.Duration {
	return max(t.Until(deadline), time.Millisecond)
}

var (
	errSilent  = abi.Errorf(abi.CodeTimeout, "the kernel did not answer in time")
	errEnded   = abi.Errorf(abi.CodeClosed, "the kernel ended")
	errClosing = errors.New("the session is being closed")
)

// lost reports whether err says that the kernel, or its session, is no more.
func lost(err error) bool { return abi.CodeOf(err) == abi.CodeClosed || pdk.Gone(err) }

// await waits until a channel has a message with a text, or any if that is empty.
// It is no error if the timeout comes first.
func (k *kernel) await(t *pdk.Task, channel abi.Handle, text string, timeout time.Duration, others ...abi.Condition) error {
	// The exit is watched too, as a forked child may hold the socket open.
	fired, err := t.Wait(timeout, append([]abi.Condition{t.Socket(channel).Has(text), t.Process(k.Proc).Exited()}, others...)...)
	if err == nil && fired.Index == 1 {
		err = errEnded
	} else if err == nil && fired.Index > 1 {
		err = errCallerGone
	}
	return err
}

// reply is what the plugin needs of a kernel's answer on the shell channel.
type reply struct {
	Status         string `json:"status"`
	ExecutionCount *int   `json:"execution_count"`
	Evalue         string `json:"evalue"`
	// Expressions is unused, and here for [decodeQuickly].
	Expressions json.RawMessage `json:"user_expressions"`
	Payload     []struct {
		Source     string          `json:"source"`
		Data       json.RawMessage `json:"data"`
		Text       string          `json:"text"`
		KeepKernel bool            `json:"keepkernel"`
	} `json:"payload"`
}

// takeReply returns the answer to a request if it has come, and drops those to
// requests that were given up. A huge answer comes back empty.
func (k *kernel) takeReply(t *pdk.Task, id string) (found *reply, err error) {
	messages, err := receive(t, k.Shell)
	for _, m := range messages {
		if m.parent == id {
			found = &reply{}
			decodeQuickly(t, m.content, found)
		}
		m.content.release(t)
	}
	return found, err
}

func (k *kernel) awaitReply(t *pdk.Task, id string, deadline time.Time) (*reply, error) {
	for {
		if found, err := k.takeReply(t, id); found != nil || err != nil {
			return found, err
		}
		if !t.Now().Before(deadline) {
			return nil, errSilent
		}
		if err := k.await(t, k.Shell, "", until(t, deadline)); err != nil {
			return nil, err
		}
	}
}

func (k *kernel) interrupt(t *pdk.Task) error {
	if k.Control == "" {
		// The whole group, as in Jupyter, so that a command that the cell waits on stops too.
		return t.Process(k.Proc).Signal("SIGINT", abi.TargetForeground)
	}
	// Nothing else reads the answers to earlier interrupts.
	if _, err := receive(t, k.Control); err != nil {
		return err
	}
	_, err := k.send(t, k.Control, "interrupt_request", abi.None{})
	return err
}

// postMortem says how the kernel ended, if it has, and returns the end of its stderr.
func (k *kernel) postMortem(t *pdk.Task) (how, lastWords string) {
	p := t.Process(k.Proc)
	// Its sockets close a moment before its exit is known.
	if p.Wait(time.Second) != nil {
		return "", ""
	}
	switch {
	case p.Running:
	case p.StopCause != "":
		how = p.StopCause
	case p.Limit != "":
		how = p.Limit
	case p.Proc.Signal == "SIGKILL":
		how = "killed by SIGKILL, perhaps for want of memory"
	case p.Proc.Signal != "":
		how = "killed by " + p.Proc.Signal
	default:
		how = fmt.Sprintf("exit code %d", p.ExitCode)
	}
	data, _ := t.ReadLog(p.Stderr.Handle, max(0, p.Stderr.End-maxLastWords), p.Stderr.End) // the rest is still worth telling
	return how, strings.TrimSpace(strings.ToValidUTF8(string(data), ""))
}
