package wasicmd

import (
	"context"
	"slices"
	"time"

	"github.com/tetratelabs/wazero/api"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
)

// WASI has no signals, so SIGINT ends a module. To let an interpreter outlive it and keep a
// session's variables, a function is added to a C program, which each tick of a loop calls.
// If the host has set pendingGlobal, that function calls a handler of the program's.
const pendingGlobal, deliverFunction = "sandhost:interrupt", "sandhost:deliver"

// handlerGlobals have the C function pointer of the handler, and its two arguments.
var handlerGlobals = [3]string{"sandhost:handler", "sandhost:first", "sandhost:second"}

const (
	tableSection                        = 4
	opCallIndirect, opAdd, opAnd, opNeq = 0x11, 0x6a, 0x71, 0x47
	functionKind, functionTable         = 0, 0x70
)

// canInterrupt reports whether a module is laid out as LLVM does it: one table
// of functions, and the stack pointer as the first global.
func canInterrupt(sections map[byte]*vector) bool {
	const tickGlobals = 2
	table, globals := sections[tableSection], sections[globalSection]
	return table != nil && table.count == 1 && len(table.entries) > 0 && table.entries[0] == functionTable &&
		globals.count > tickGlobals && globals.entries[0] == i32 && globals.entries[1] == mutable
}

// addInterrupts adds the function, which gets the index deliver.
func addInterrupts(sections map[byte]*vector, deliver uint64) {
	export := func(name string, kind byte, index uint64) {
		sections[exportSection].add(slices.Concat(sized([]byte(name)), []byte{kind}, leb(index))...)
	}
	global := func(name string) []byte {
		index := sections[globalSection].add(i32, mutable, opConst, 0, opEnd)
		export(name, globalKind, index)
		return leb(index)
	}
	zero := []byte{opConst, 0}
	pending := global(pendingGlobal)
	getPending, clearPending := append([]byte{opGlobalGet}, pending...), slices.Concat(zero, []byte{opGlobalSet}, pending)
	var get [3][]byte
	for i, name := range handlerGlobals {
		get[i] = append([]byte{opGlobalGet}, global(name)...)
	}
	handlerType := leb(sections[typeSection].add(functionType, 2, i32, i32, 1, i32))

	// A function that calls no other keeps up to 128 bytes below the stack pointer, which the handler must step over.
	moveStack := func(op byte) []byte { return []byte{opGlobalGet, 0, opConst, 0x80, 0x02, op, opGlobalSet, 0} }
	sections[functionSection].add(leb(sections[typeSection].add(functionType, 0, 0))...)
	sections[codeSection].addBody(slices.Concat(
		get[0], zero, []byte{opNeq}, getPending, []byte{opAnd, opIf, noResult}, clearPending,
		moveStack(opSub), get[1], get[2], get[0], []byte{opCallIndirect}, handlerType, []byte{0, opDrop}, moveStack(opAdd), []byte{opEnd},
	))
	export(deliverFunction, functionKind, deliver)
}

// instance is a module that runs. Its methods are for the module's own goroutine.
type instance struct {
	api.Module
	call *command.Call
	// wake ends a wait. It is nil unless interrupts are caught.
	wake          chan struct{}
	done, stopped chan struct{}
}

// instanceKey leads from a host function's context to its [instance].
type instanceKey struct{}

func (in *instance) global(name string) api.MutableGlobal {
	global, _ := in.ExportedGlobal(name).(api.MutableGlobal)
	return global
}

// catch stops SIGINT from ending the module, and reports whether it could.
func (in *instance) catch() bool {
	pending := in.global(pendingGlobal)
	if in.wake != nil || pending == nil || in.call.CatchInterrupts == nil {
		return in.wake != nil
	}
	interrupts := in.call.CatchInterrupts()
	in.wake, in.done, in.stopped = make(chan struct{}, 1), make(chan struct{}), make(chan struct{})
	go func() {
		defer close(in.stopped)
		for {
			select {
			case <-in.done:
				return
			case <-interrupts:
			}
			pending.Set(1)
			select {
			case in.wake <- struct{}{}:
			default: // a token is waiting already
			}
		}
	}()
	return true
}

func (in *instance) stopCatching() {
	if in.wake != nil {
		close(in.done)
		<-in.stopped
	}
}

// onInterrupt makes SIGINT call a C function of the module, int handler(void *first, void *second).
// Like a signal handler, that runs in the midst of other code.
func (in *instance) onInterrupt(handler, first, second uint32) {
	if in.catch() {
		for i, value := range []uint32{handler, first, second} {
			in.global(handlerGlobals[i]).Set(uint64(value))
		}
	}
}

func (in *instance) interrupted() bool { return in.wake != nil && in.global(pendingGlobal).Get() != 0 }

// sleep waits for the module. An interrupt ends the wait as if its time had passed, since the C library turns EINTR into another error.
func (in *instance) sleep(ctx context.Context, wait time.Duration) {
	timer := time.NewTimer(wait)
	defer timer.Stop()
	for !in.interrupted() {
		select {
		case <-timer.C:
			return
		case <-ctx.Done():
			leave()
		case <-in.wake:
		}
	}
	if _, err := in.ExportedFunction(deliverFunction).Call(ctx); err != nil {
		panic(err) // which traps the module
	}
}
