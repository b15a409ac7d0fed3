package main

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

const (
	startTimeout = 60 * time.Second
	// maxLastWords is how much of its stderr explains a kernel's end.
	maxLastWords = 4 << 10
)

// kernel is a running kernel. Its process owns its sockets and scratch folder,
// so that one handle moves or closes it all.
type kernel struct {
	Proc  abi.Handle `json:"proc"`
	Shell abi.Handle `json:"shell"`
	IOPub abi.Handle `json:"iopub"`
	// Control is set for a kernel that wants its interrupts as messages.
	Control abi.Handle `json:"control,omitempty"`
	Key     string     `json:"key"`
}

// connection is a Jupyter connection file. With the ipc transport, each
// channel's socket is at IP + "-" + its port.
type connection struct {
	Transport string `json:"transport"`
	IP        string `json:"ip"`
	Shell     int    `json:"shell_port"`
	IOPub     int    `json:"iopub_port"`
	Stdin     int    `json:"stdin_port"`
	Control   int    `json:"control_port"`
	Heartbeat int    `json:"hb_port"`
	Scheme    string `json:"signature_scheme"`
	Key       string `json:"key"`
}

// startKernel returns a kernel that is ready for code. The task owns it.
func startKernel(t *pdk.Task, r abi.Runtime, dir string) (*kernel, error) {
	scratch, err := t.Scratch("")
	if err != nil {
		return nil, err
	}
	conn := connection{
		Transport: "ipc", IP: scratch.Path + "/k", Shell: 1, IOPub: 2, Stdin: 3, Control: 4, Heartbeat: 5,
		Scheme: "hmac-sha256", Key: rand.Text(),
	}
	file := scratch.Path + "/kernel.json"
	data, err := json.Marshal(conn)
	if err == nil {
		_, _, err = pdk.Exchange(t, abi.FSWrite, abi.FileWriteArgs{Path: file, Mode: 0o600}, data)
	}
	if err != nil {
		return nil, err
	}
	args := abi.SpawnArgs{
		Family: abi.FamilyKernel, Runtime: r.Name, Vars: map[string]string{"connection_file": file},
		Dir: dir, Resident: true, Label: r.Name,
	}
	if slices.Contains(r.Command, "ipykernel_launcher") && r.Version != "" {
		// Or all kernels would contend for one database, and keep every cell in it.
		args.Args = []string{"--HistoryManager.hist_file=:memory:"}
	}
	if slices.Contains(r.Command, "ipykernel_launcher") {
		// As ipykernel's own kernelspec does. Or its debugger, which is never used
		// here, warns of frozen modules in the first reply.
		args.Env = map[string]string{"PYDEVD_DISABLE_FILE_VALIDATION": "1"}
	}
	p, err := t.Spawn(args, nil)
	if abi.CodeOf(err) == abi.CodeNotFound && dir != "" {
		return nil, pdk.Invalid("cwd", "%v; name another", err)
	} else if err != nil {
		return nil, err
	}
	if err := t.Move(scratch.Handle, p.Handle); err != nil {
		return nil, err
	}
	k := &kernel{Proc: p.Handle, Key: conn.Key}
	deadline := time.Now().Add(startTimeout)
	err = k.connect(p, conn, r.InterruptMode == "message", deadline)
	if err == nil {
		err = k.greet(t, deadline)
	}
	if err == nil && r.Language == python {
		err = k.preparePython(t, deadline)
	}
	if err != nil && abi.CodeOf(err) != abi.CodeCancelled {
		how, words := k.postMortem(t)
		err = pdk.Fail(503, "kernel %q failed to start: %s; its stderr: %s", r.Name, cmp.Or(how, err.Error()), cmp.Or(words, "(empty)"))
	}
	return k, err
}

// until returns the time left, which is never 0: to a wait that means for ever.
func until(deadline time.Time) time.Duration { return max(time.Until(deadline), time.Millisecond) }

func (k *kernel) connect(p *pdk.Process, conn connection, control bool, deadline time.Time) (err error) {
	dial := func(port int, protocol abi.Protocol) abi.Handle {
		var sock pdk.Socket
		if err == nil {
			sock, err = p.Dial(conn.IP+"-"+strconv.Itoa(port), protocol, until(deadline))
		}
		return sock.Handle
	}
	k.Shell = dial(conn.Shell, abi.ProtocolZMQDealer)
	k.IOPub = dial(conn.IOPub, abi.ProtocolZMQSub)
	if control {
		k.Control = dial(conn.Control, abi.ProtocolZMQDealer)
	}
	return err
}

// greet returns once the kernel answers and its broadcasts arrive. ZeroMQ drops
// those that are sent before a subscription has taken hold.
func (k *kernel) greet(t *pdk.Task, deadline time.Time) error {
	const patience = 50 * time.Millisecond
	for time.Now().Before(deadline) {
		id, err := k.send(t, k.Shell, "kernel_info_request", abi.None{})
		if err == nil {
			_, err = k.awaitReply(t, id, deadline)
		}
		if err != nil {
			return err
		}
		if fired, err := t.Wait(patience, t.Socket(k.IOPub).Readable()); err != nil || fired.Index != abi.TimedOut {
			return err
		}
	}
	return errSilent
}

var (
	errSilent = abi.Errorf(abi.CodeTimeout, "the kernel did not answer in time")
	errEnded  = abi.Errorf(abi.CodeClosed, "the kernel ended")
)

// lost reports whether err says that the kernel, or its session, is no more.
func lost(err error) bool { return abi.CodeOf(err) == abi.CodeClosed || pdk.Gone(err) }

// await waits until a channel has a message with a text, or any if that is empty.
// It is no error if the timeout comes first.
func (k *kernel) await(t *pdk.Task, channel abi.Handle, text string, timeout time.Duration) error {
	// The exit is watched too, as a forked child may hold the socket open.
	fired, err := t.Wait(timeout, t.Socket(channel).Has(text), t.Process(k.Proc).Exited())
	if err == nil && fired.Index == 1 {
		err = errEnded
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
		if !time.Now().Before(deadline) {
			return nil, errSilent
		}
		if err := k.await(t, k.Shell, "", until(deadline)); err != nil {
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
