package wasicmd

import (
	"context"
	"encoding/binary"
	"errors"

	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/sys"
)

// quickJSEntry is what qjs-wasi-reactor.wasm has in place of _start. It takes
// the arguments as C's main does.
const quickJSEntry = "qjs_init_argv"

// start runs a module to its end.
func start(ctx context.Context, instance api.Module, args []string) error {
	if main := instance.ExportedFunction("_start"); main != nil {
		_, err := main.Call(ctx)
		return err
	}
	initialize, malloc := instance.ExportedFunction("_initialize"), instance.ExportedFunction("malloc")
	if initialize == nil || malloc == nil {
		return errors.New("it exports " + quickJSEntry + " without _initialize and malloc")
	}
	if _, err := initialize.Call(ctx); err != nil {
		return err
	}
	const pointerSize = 4
	block, offsets := make([]byte, pointerSize*(len(args)+1)), make([]uint32, len(args))
	for i, arg := range args {
		offsets[i], block = uint32(len(block)), append(append(block, arg...), 0)
	}
	argv, err := malloc.Call(ctx, uint64(len(block)))
	if err != nil {
		return err
	}
	for i, offset := range offsets {
		binary.LittleEndian.PutUint32(block[pointerSize*i:], uint32(argv[0])+offset)
	}
	if uint32(argv[0]) == 0 || !instance.Memory().Write(uint32(argv[0]), block) {
		return errors.New("it has no memory for its arguments")
	}
	status, err := instance.ExportedFunction(quickJSEntry).Call(ctx, uint64(len(args)), argv[0])
	if err == nil && uint32(status[0]) != 0 {
		return sys.NewExitError(1)
	}
	return err
}
