package guest

import (
	"fmt"

	"github.com/tetratelabs/wazero/experimental"
	"golang.org/x/sys/unix"
)

// allocator backs an instance's two memories, the guest's and Extism's, with
// address space that is reserved once. Growing then copies nothing, untouched
// pages cost nothing, and closing gives all of it back to the system at once.
type allocator struct {
	limit   uint64
	mapping []byte
	given   uint64
	// refused says that a memory hit the limit, and freed that the guest exited.
	refused, freed bool
}

func (a *allocator) reserve() (err error) {
	a.mapping, err = unix.Mmap(-1, 0, int(2*a.limit), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_NORESERVE)
	if err != nil {
		return fmt.Errorf("reserving the plugin's memory: %w", err)
	}
	return nil
}

func (a *allocator) release() {
	_ = unix.Munmap(a.mapping) // fails only for a mapping that is not one
	a.mapping = nil
}

// Allocate implements [experimental.MemoryAllocator].
func (a *allocator) Allocate(_, _ uint64) experimental.LinearMemory {
	a.given += a.limit
	return &memory{allocator: a, space: a.mapping[a.given-a.limit : a.given : a.given]}
}

type memory struct {
	*allocator
	space []byte
}

func (m *memory) Reallocate(size uint64) []byte {
	if size > uint64(len(m.space)) {
		m.refused = true
		return nil
	}
	return m.space[:size]
}

func (m *memory) Free() { m.freed = true }
