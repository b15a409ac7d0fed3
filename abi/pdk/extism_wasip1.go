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
	wire     int // the descriptor of abi.WirePath
)

//go:wasmexport sandhost_event
func sandhostEvent() int32 {
	frame := readInput()
	wire = must(syscall.Open(abi.WirePath, syscall.O_RDWR, 0))
	for events := 1; ; events++ {
		if err := instance.Handle(frame); err != nil {
			println(err.Error())
			return 1
		}
		// Nothing runs between events, so the collector needs a turn now and then.
		if events%8 == 0 {
			runtime.Gosched()
		}
		frame = exchange(abi.NextEvent)
	}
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

func callHost(frame []byte) []byte {
	must(syscall.Write(wire, frame))
	return exchange(0)
}

// exchange calls the import, and reads the frame whose length it returns.
func exchange(offset uint64) []byte {
	frame := make([]byte, sandhostCall(offset))
	must(syscall.Read(wire, frame))
	return frame
}

func must(n int, err error) int {
	if err != nil {
		panic("pdk: " + abi.WirePath + ": " + err.Error())
	}
	return n
}
