package wasicmd

import (
	"fmt"

	"github.com/tetratelabs/wazero/experimental"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
)

// spareMemory is what a module leaves of the script's limit, for the shell's pipes and the error that follows.
const spareMemory = 1 << 20

// memory is a module's linear memory, counted against the script's limit.
type memory struct {
	call *command.Call
	// strict is [Run.strict].
	strict bool
	// ceiling is [Run.maxMemory], and most is the lower of that and the module's own maximum.
	ceiling int64
	most    uint64
	data    []byte
	// refused names the limit for which an allocation has failed.
	refused error
}

// Allocate implements [experimental.MemoryAllocator].
func (m *memory) Allocate(_, most uint64) experimental.LinearMemory {
	if m.most = most; m.ceiling > 0 {
		m.most = min(most, uint64(m.ceiling))
	}
	return m
}

// Reallocate implements [experimental.LinearMemory]. The first size cannot be
// refused, but it is within the module's own cap, and the script is stopped.
func (m *memory) Reallocate(size uint64) []byte {
	if m.data != nil && size > m.most {
		return nil
	}
	more := int64(size) - int64(len(m.data))
	if budget := m.call.Budget; !m.strict && m.data != nil && more > budget.Room()-spareMemory {
		m.refused = fmt.Errorf("memory was refused at %d MiB; raise the limit option %s", len(m.data)>>20, memoryOption(budget.Limits, int64(size)))
		return nil
	}
	if m.call.Reserve(more) != nil && m.data != nil {
		return nil
	}
	if m.data == nil || size > uint64(cap(m.data)) {
		m.data = append(make([]byte, 0, max(size, min(size+size/2, m.most))), m.data...)
	}
	m.data = m.data[:size]
	return m.data
}

// memoryOption names the limit that keeps a module from a size.
func memoryOption(limits command.Limits, size int64) string {
	if pool := limits.Pool; pool != nil && pool.Memory > 0 && (limits.Memory < 0 || size < limits.Memory-2*spareMemory || pool.Memory < limits.Memory) {
		return limits.Option("Pool.Memory")
	}
	return limits.Option("Memory")
}

// Free implements [experimental.LinearMemory]. The command's end gives back what it reserved.
func (m *memory) Free() {}
