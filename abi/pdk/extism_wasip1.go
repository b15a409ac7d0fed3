package pdk

import (
	"encoding/binary"
	"runtime"
	"syscall"

	"github.com/sandhost/sandhost/abi"
)

//go:wasmimport extism:host/env input_length
func inputLength() uint64

//go:wasmimport extism:host/env input_load_u64
func inputLoad64(offset uint64) uint64

//go:wasmimport extism:host/env input_load_u8
func inputLoad8(offset uint64) uint32

//go:wasmimport extism:host/user sandhost_call
func sandhostCall(offset uint64) uint64

var (
	instance = NewInstance(callHost)
	wire     = -1 // the descriptor of abi.WirePath, once open
	scratch  [32 << 10]byte
)

//go:wasmexport sandhost_event
func sandhostEvent() int32 {
	var frame []byte
	if wire < 0 {
		frame = readInput()
		wire = must(syscall.Open(abi.WirePath, syscall.O_RDWR, 0))
	} else {
		frame = readEvent()
	}
	if err := instance.Handle(frame); err != nil {
		println(err.Error())
		return 1
	}
	// Nothing runs between events, so this is the collector's turn.
	runtime.Gosched()
	return 0
}

func readInput() []byte {
	size := inputLength()
	frame := make([]byte, 0, size)
	for uint64(len(frame))+8 <= size {
		frame = binary.LittleEndian.AppendUint64(frame, inputLoad64(uint64(len(frame))))
	}
	for uint64(len(frame)) < size {
		frame = append(frame, byte(inputLoad8(uint64(len(frame)))))
	}
	return frame
}

func readEvent() []byte {
	var frame []byte
	for {
		n := must(syscall.Read(wire, scratch[:]))
		frame = append(frame, scratch[:n]...)
		if n < len(scratch) {
			return frame
		}
	}
}

func callHost(frame []byte) []byte {
	must(syscall.Write(wire, frame))
	result := make([]byte, sandhostCall(0))
	must(syscall.Read(wire, result))
	return result
}

func must(n int, err error) int {
	if err != nil {
		panic("pdk: " + abi.WirePath + ": " + err.Error())
	}
	return n
}
