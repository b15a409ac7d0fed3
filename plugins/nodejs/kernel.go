package main

import (
	"encoding/json"
	"slices"
	"strconv"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

const startTimeout = 30 * time.Second

// kernel is the Node process of a session. The process owns the socket and the folder.
type kernel struct {
	Proc   abi.Handle `json:"proc"`
	Sock   abi.Handle `json:"sock"`
	Folder string     `json:"folder"`
	// cancelled is the last cell that the driver has said it is cancelling.
	cancelled int
}

// cell is the Cell of driver/control.cjs.
type cell struct {
	Number  int      `json:"number"`
	Code    string   `json:"code"`
	Timeout int64    `json:"timeout"`
	Dir     string   `json:"dir"`
	Enter   bool     `json:"enter,omitempty"`
	Resume  string   `json:"resume,omitempty"`
	Stdin   string   `json:"stdin,omitempty"`
	Written []string `json:"written,omitempty"`
	Begin   string   `json:"begin"`
	End     string   `json:"end"`

	Env        map[string]string `json:"env,omitempty"`
	TypeScript bool              `json:"typescript,omitempty"`
}

// outcome is the Outcome of driver/control.cjs.
type outcome struct {
	Number     int      `json:"number"`
	Result     *string  `json:"result"`
	Failure    *failure `json:"failure"`
	TimedOut   bool     `json:"timed_out"`
	Cancelling bool     `json:"cancelling"`
	Cwd        string   `json:"cwd"`
	Waiting    bool     `json:"waiting"`
	Terminated bool     `json:"terminated"`
	Running    []int    `json:"running"`
	Ended      []int    `json:"ended"`
}

func startKernel(t *pdk.Task, s *session) (*kernel, error) {
	scratch, err := installDriver(t, "session.cjs", "control.cjs", "busy.cjs", "reload.cjs", "ending.cjs", "notebook.cjs")
	if err != nil {
		return nil, err
	}
	p, err := t.Spawn(abi.SpawnArgs{
		Family: abi.FamilyNode, Runtime: s.State.Node, Dir: s.State.Dir, Owner: s.Handle, Output: abi.OutputSession,
		Resident: true, BusyFile: scratch.Path + "/busy", Label: "node",
		// A callback that a timeout terminates never leaves its async context, and Node's check for that aborts.
		Args: []string{"--no-force-async-hooks-checks", scratch.Path + "/session.cjs"},
	}, nil)
	if err != nil {
		return nil, err
	}
	sock, err := p.Dial(scratch.Path+"/control.sock", abi.ProtocolLines, startTimeout)
	if err == nil {
		err = t.Move(scratch.Handle, p.Handle)
	}
	if err != nil {
		err = pdk.Fail(503, "%s did not start a session: %v\n%s", s.State.Node, err, lastWords(t, p))
		_ = t.Close(p.Handle) // it goes with the session at the latest
		return nil, err
	}
	return &kernel{Proc: p.Handle, Sock: sock.Handle, Folder: scratch.Path}, nil
}

// place is the Place of driver/ending.cjs.
type place struct {
	Cell int    `json:"cell"`
	Dir  string `json:"dir"`
	Cwd  string `json:"cwd"`
}

// lastPlace returns where the kernel last went, if that is known.
func (k *kernel) lastPlace(t *pdk.Task) (p place, known bool) {
	data, err := t.ReadFile(k.Folder + "/place")
	known = err == nil && json.Unmarshal(data, &p) == nil
	return p, known
}

func (k *kernel) send(t *pdk.Task, c cell) error {
	line, err := json.Marshal(c)
	if err != nil {
		return err
	}
	return t.Socket(k.Sock).Send(line, []byte{'\n'})
}

// cancel has the driver treat a cell as if its timeout had come.
func (k *kernel) cancel(t *pdk.Task, number int) error {
	return t.WriteFile(k.Folder+"/cancel-"+strconv.Itoa(number), nil)
}

// await returns a cell's outcome, or nil if the time passes first. An error
// for which [hungUp] holds says that there will be none. If gone holds, it fails with [errCallerGone].
func (k *kernel) await(t *pdk.Task, number int, patience time.Duration, output followers, gone ...abi.Condition) (*outcome, error) {
	sock, deadline := t.Socket(k.Sock), t.Now().Add(patience)
	for {
		fired, err := t.Wait(max(t.Until(deadline), time.Millisecond), slices.Concat(gone, []abi.Condition{sock.Readable()}, output.grown())...)
		if err != nil || fired.Index == abi.TimedOut {
			return nil, err
		}
		if fired.Index < len(gone) {
			return nil, errCallerGone
		} else if fired.Index > len(gone) {
			if err := output.send(t); err != nil || t.Until(deadline) <= 0 {
				return nil, err
			}
			continue
		}
		messages, err := sock.Receive()
		if err != nil {
			return nil, err
		}
		for _, frames := range messages {
			switch o, err := decodeOutcome(t, frames[0]); {
			case err != nil:
				return nil, err
			case o.Number != number: // an earlier cell's outcome is left over if its task crashed
			case o.Cancelling:
				k.cancelled, deadline = number, t.Now().Add(interruptTime)
			default:
				return o, nil
			}
		}
	}
}

func decodeOutcome(t *pdk.Task, line pdk.Frame) (o *outcome, err error) {
	if line.Log != "" {
		if line.Data, err = t.ReadLog(line.Log, 0, int64(line.Size)); err != nil {
			return nil, err
		}
	}
	o = &outcome{}
	return o, json.Unmarshal(line.Data, o)
}

func hungUp(err error) bool { return pdk.Gone(err) || abi.CodeOf(err) == abi.CodeClosed }
