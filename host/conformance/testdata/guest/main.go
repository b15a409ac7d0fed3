// Command guest is a plugin with no PDK, which breaks the rule of the ABI that
// its "flaw" setting names. Its one handler makes a call and replies.
package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"syscall"
	"time"

	"github.com/sandhost/sandhost/abi"
)

//go:wasmimport extism:host/env input_length
func inputLength() uint64

//go:wasmimport extism:host/env input_load_u8
func inputLoad(offset uint64) uint32

//go:wasmimport extism:host/user sandhost_call
func sandhostCall(offset uint64) uint64

var (
	settings struct{ Flaw string }
	wire     = -1
	buffer   [128 << 10]byte
	// waiting holds what each task does with its pending result.
	waiting = map[uint64]func(failed bool){}
	kept    [][]byte
	latest  []byte
)

func main() {}

func has(flaw string) bool { return settings.Flaw == flaw }

func read() []byte {
	n, _ := syscall.Read(wire, buffer[:])
	return bytes.Clone(buffer[:n])
}

func send(frame string) []byte {
	_, _ = syscall.Write(wire, []byte(frame))
	sandhostCall(0)
	return read()
}

func call(task uint64, op, args, payload string, then func(failed bool)) {
	var result abi.Result[json.RawMessage]
	_, _ = abi.DecodeFrame(send(fmt.Sprintf("{\"op\":%q,\"task\":%d,\"args\":%s}\n%s", op, task, args, payload)), &result)
	if result.Pending != 0 && !has("assumes-immediate") {
		waiting[task] = then
	} else if result.Pending == 0 && then != nil {
		then(result.Error != nil)
	}
}

//go:wasmexport sandhost_event
func event() int32 {
	var frame []byte
	if wire >= 0 {
		frame = read()
	} else {
		for i := range inputLength() {
			frame = append(frame, byte(inputLoad(i)))
		}
		wire, _ = syscall.Open(abi.WirePath, syscall.O_RDWR, 0)
	}
	var e abi.Event
	payload, _ := abi.DecodeFrame(frame, &e)
	switch e.Type {
	case abi.EventInit:
		_ = json.Unmarshal(payload, &settings)
		if has("calls-in-init") {
			call(0, "sandbox.info", "{}", "", nil)
		} else if has("fails-init") {
			return 3
		}
	case abi.EventTask:
		if has("strict") && bytes.Contains(frame, []byte("added_later")) {
			panic("unknown field")
		}
		start(e, payload)
	case abi.EventResult:
		then, known := waiting[e.Task]
		if delete(waiting, e.Task); known || has("trusts-results") {
			then(bytes.HasPrefix(payload, []byte(`{"error"`)))
		}
	default:
		if has("answers-events") {
			call(e.Task, "task.done", "{}", "", nil)
		}
	}
	return 0
}

func start(e abi.Event, input []byte) {
	done := func(bool) { call(e.Task, "task.done", "{}", "", nil) }
	switch {
	case e.Request == nil:
		call(e.Task, "task.log", fmt.Sprintf(`{"message":"no handler %s"}`, e.Handler), "", done)
	case e.Handler != "run" && !has("takes-any-handler"):
		call(e.Task, "reply.send", `{"status":501}`, fmt.Sprintf(`{"message":"no handler %s"}`, e.Handler), done)
	default:
		run(e.Task, input, done)
	}
}

func run(task uint64, input []byte, done func(bool)) {
	latest = input
	op, args, body, replyArgs, after := "sandbox.info", "{}", `{"data":{"status":"ok"}}`, "{}", done
	switch settings.Flaw {
	case "leaks":
		kept = append(kept, input)
	case "spins":
		for {
		}
	case "dawdles":
		time.Sleep(1100 * time.Millisecond)
	case "sends-garbage":
		send("not JSON")
	case "calls-unknown-op":
		op = "proc.spwan"
	case "misspells":
		op, args = "proc.spawn", `{"runtim":"perl"}`
	case "subscribes-to-nothing":
		op, args = "subscribe", `{"timeout":1,"handler":"later"}`
	case "loses-mark":
		replyArgs = `{"splices":[{"mark":"m","parts":[]}]}`
	case "replies-text":
		body = "text"
	case "replies-bare":
		body = `{"status":"ok"}`
	case "replies-twice":
		after = func(bool) { call(task, "reply.send", "{}", body, done) }
	case "never-ends":
		after = func(bool) {}
	case "calls-after-done":
		after = func(bool) { done(false); done(false) }
	}
	var reply func(bool)
	reply = func(failed bool) {
		switch {
		case failed && has("retries"):
			call(task, op, args, "", reply)
		case failed && has("drops-errors"):
			done(false)
		case has("shares-state"):
			call(task, "reply.send", replyArgs, string(latest), after)
		default:
			call(task, "reply.send", replyArgs, body, after)
		}
	}
	call(task, op, args, "", reply)
}
