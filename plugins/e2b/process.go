package main

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// processInfoKey is a store key that the process owns. It holds a [processInfo].
const processInfoKey = "info"

func init() {
	route("envd_health", 204, func(*pdk.Task, abi.None) (any, error) { return nil, nil })
	unary("process_list", func(t *pdk.Task, _ abi.None) (any, error) {
		list, err := listProcesses(t)
		return map[string]any{"processes": list}, err
	})
	unary("process_signal", signalProcess)
	unary("process_update", resizeProcess)
}

// processRecord is what the session's store has under the pid of a running process.
type processRecord struct {
	Handle   abi.Handle `json:"handle"`
	Terminal bool       `json:"terminal,omitempty"`
}

type processInfo struct {
	PID    int           `json:"pid"`
	Config processConfig `json:"config"`
	Tag    string        `json:"tag,omitempty"`
}

type processSelector struct {
	PID int    `json:"pid"`
	Tag string `json:"tag"`
}

// processInput has the fields of all the calls on a process.
type processInput struct {
	Process processSelector `json:"process"`
	PTY     *processPTY     `json:"pty"`
	Input   processData     `json:"input"`
	// Signal is a name or a number.
	Signal json.RawMessage `json:"signal"`
}

func listProcesses(t *pdk.Task) ([]processInfo, error) {
	all, err := sessionProcesses(t)
	if err != nil {
		return nil, err
	}
	list := []processInfo{}
	for _, p := range all {
		if !p.Running {
			continue
		}
		info, found, err := getRecord[processInfo](t, p.Handle, processInfoKey)
		if err != nil {
			return nil, err
		} else if found {
			list = append(list, info)
		}
	}
	return list, nil
}

// sessionProcesses returns the processes that run, and the latest that have ended, oldest first.
func sessionProcesses(t *pdk.Task) ([]abi.Proc, error) {
	s, err := openEnvd(t)
	if err != nil {
		return nil, err
	}
	list, err := pdk.Do(t, abi.ProcList, abi.HandleArgs{Handle: s.Handle})
	return list.Procs, err
}

// findProcess finds a running process.
func findProcess(t *pdk.Task, which processSelector) (record processRecord, _ abi.Proc, _ error) {
	s, err := openEnvd(t)
	if err != nil {
		return record, abi.Proc{}, err
	}
	if which.Tag != "" {
		list, err := listProcesses(t)
		if err != nil {
			return record, abi.Proc{}, err
		}
		i := slices.IndexFunc(list, func(info processInfo) bool { return info.Tag == which.Tag })
		if i < 0 {
			return record, abi.Proc{}, rpcErrorf("not_found", "process with tag %.256s not found", which.Tag)
		}
		which.PID = list[i].PID
	}
	record, found, err := getRecord[processRecord](t, s.Handle, strconv.Itoa(which.PID))
	p := t.Process(record.Handle)
	if found {
		err = p.Refresh()
	}
	if err == nil && !p.Running {
		err = rpcErrorf("not_found", "process with pid %d not found", which.PID)
	}
	return record, p.Proc, err
}

func findEndedProcess(t *pdk.Task, pid int) (abi.Proc, bool) {
	all, _ := sessionProcesses(t) // the caller has an error to report already
	for _, p := range slices.Backward(all) {
		if p.PID == pid {
			return p, !p.Running
		}
	}
	return abi.Proc{}, false
}

// signalProcess signals the whole tree. After SIGKILL it waits for that to be gone.
func signalProcess(t *pdk.Task, in processInput) (any, error) {
	var args abi.SignalArgs
	switch signal := strings.Trim(string(in.Signal), `"`); signal {
	case "SIGNAL_SIGKILL", "9":
		args = abi.SignalArgs{Signal: "SIGKILL", Stop: true}
	case "SIGNAL_SIGTERM", "15":
		args = abi.SignalArgs{Signal: "SIGTERM"}
	default:
		return nil, rpcInvalid("the signal must be SIGNAL_SIGTERM or SIGNAL_SIGKILL, not %.32q", signal)
	}
	record, _, err := findProcess(t, in.Process)
	if err == nil {
		args.Proc = record.Handle
		_, err = pdk.Do(t, abi.ProcSignal, args)
	}
	return nil, err
}

func resizeProcess(t *pdk.Task, in processInput) (any, error) {
	record, _, err := findProcess(t, in.Process)
	if err == nil && in.PTY != nil {
		_, err = pdk.Do(t, abi.ProcResize, abi.ResizeArgs{Proc: record.Handle, Size: in.PTY.Size})
	}
	return nil, err
}
