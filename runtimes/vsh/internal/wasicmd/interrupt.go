package wasicmd

import (
	"context"
	"encoding/binary"
	"slices"
	"time"

	"github.com/tetratelabs/wazero/api"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
)

// WASI has no signals, so SIGINT ends a module. An interpreter that must outlive it, to keep
// a session's variables, uses one of two functions that are added to a C program. Both act on
// pendingGlobal, which the host sets. The first calls a handler of the program's, at the next tick
// of a loop. The second is for the program to poll, and answers whether an interrupt has come.
const (
	pendingGlobal   = "sandhost:interrupt"
	deliverFunction = "sandhost:deliver"
	// checkGlobal has the C function pointer of the second function.
	checkGlobal = "sandhost:check"
)

// handlerGlobals have the C function pointer of the handler, and its two arguments.
var handlerGlobals = [3]string{"sandhost:handler", "sandhost:first", "sandhost:second"}

const (
	tableSection, elementSection        = 4, 9
	opCallIndirect, opAdd, opAnd, opNeq = 0x11, 0x6a, 0x71, 0x47
	functionKind, functionTable         = 0, 0x70
)

// canInterrupt reports whether a module is laid out as LLVM does it: one table
// of functions, and the stack pointer as the first global.
func canInterrupt(sections map[byte]*vector) bool {
	const tickGlobals = 2
	table, globals := sections[tableSection], sections[globalSection]
	return table != nil && table.count == 1 && len(table.entries) > 2 && table.entries[0] == functionTable && table.entries[1] <= 1 &&
		sections[elementSection] != nil && globals.count > tickGlobals && globals.entries[0] == i32 && globals.entries[1] == mutable
}

// addInterrupts adds the two functions, the first of which gets the index deliver.
func addInterrupts(sections map[byte]*vector, deliver uint64) {
	export := func(name string, kind byte, index uint64) {
		sections[exportSection].add(slices.Concat(sized([]byte(name)), []byte{kind}, leb(index))...)
	}
	global := func(name string, value []byte) []byte {
		index := sections[globalSection].add(slices.Concat([]byte{i32, mutable}, value, []byte{opEnd})...)
		export(name, globalKind, index)
		return leb(index)
	}
	zero := []byte{opConst, 0}
	pending := global(pendingGlobal, zero)
	getPending, clearPending := append([]byte{opGlobalGet}, pending...), slices.Concat(zero, []byte{opGlobalSet}, pending)
	var get [3][]byte
	for i, name := range handlerGlobals {
		get[i] = append([]byte{opGlobalGet}, global(name, zero)...)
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

	sections[functionSection].add(handlerType...)
	sections[codeSection].addBody(slices.Concat(getPending, getPending, []byte{opIf, noResult}, clearPending, []byte{opEnd}))
	slot := growTable(sections[tableSection])
	// A signed LEB128 differs from an unsigned one only in that it may need one more byte.
	pointer := binary.AppendUvarint([]byte{opConst}, slot)
	if last := len(pointer) - 1; pointer[last]&0x40 != 0 {
		pointer = append(pointer[:last], pointer[last]|0x80, 0)
	}
	sections[elementSection].add(slices.Concat([]byte{0}, pointer, []byte{opEnd, 1}, leb(deliver+1))...)
	global(checkGlobal, pointer)
}

// growTable adds a slot to the one table, and returns its index.
func growTable(table *vector) uint64 {
	limits := reader{rest: table.entries[2:]}
	size := limits.number()
	grown := append(slices.Clone(table.entries[:2]), leb(size+1)...)
	if hasMost := table.entries[1] == 1; hasMost {
		grown = append(grown, leb(max(limits.number(), size+1))...)
	}
	table.entries = grown
	return size
}

// Instance is a module that runs. Its methods are for the module's own goroutine.
type Instance struct {
	api.Module
	call *command.Call
	// wake ends a wait. It is nil unless interrupts are caught.
	wake          chan struct{}
	done, stopped chan struct{}
}

// instanceKey leads from a host function's context to its [Instance].
type instanceKey struct{}

func (in *Instance) global(name string) api.MutableGlobal {
	global, _ := in.ExportedGlobal(name).(api.MutableGlobal)
	return global
}

// catch stops SIGINT from ending the module, and reports whether it could.
func (in *Instance) catch() bool {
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

func (in *Instance) stopCatching() {
	if in.wake != nil {
		close(in.done)
		<-in.stopped
	}
}

// OnInterrupt makes SIGINT call a C function of the module, int handler(void *first, void *second).
// Like a signal handler, that runs in the midst of other code.
func (in *Instance) OnInterrupt(handler, first, second uint32) {
	if in.catch() {
		for i, value := range []uint32{handler, first, second} {
			in.global(handlerGlobals[i]).Set(uint64(value))
		}
	}
}

// InterruptCheck stops SIGINT from ending the module. It returns the C function pointer of
// int check(void *, void *), which returns 1 once after each SIGINT. It returns 0 if it cannot.
func (in *Instance) InterruptCheck() uint32 {
	if !in.catch() {
		return 0
	}
	return uint32(in.global(checkGlobal).Get())
}

// Wake gets a token at each SIGINT that is caught, to end a wait in Go. The token may be
// old, so ask [Instance.TakeInterrupt].
func (in *Instance) Wake() <-chan struct{} { return in.wake }

// TakeInterrupt reports whether a SIGINT has come that the module has not seen, and forgets it.
func (in *Instance) TakeInterrupt() bool {
	if !in.interrupted() {
		return false
	}
	in.global(pendingGlobal).Set(0)
	return true
}

func (in *Instance) interrupted() bool { return in.wake != nil && in.global(pendingGlobal).Get() != 0 }

// sleep waits for the module, and returns false if an interrupt has cut the wait short.
func (in *Instance) sleep(ctx context.Context, wait time.Duration) bool {
	timer := time.NewTimer(wait)
	defer timer.Stop()
	for !in.interrupted() {
		select {
		case <-timer.C:
			return true
		case <-ctx.Done():
			leave()
		case <-in.wake:
		}
	}
	if _, err := in.ExportedFunction(deliverFunction).Call(ctx); err != nil {
		panic(err) // which traps the module
	}
	return false
}
