package host

import (
	"cmp"
	"math"
	"runtime/debug"
	"syscall"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"github.com/sandhost/sandhost/host/config"
)

// capacity is what the system lets the server have.
type capacity struct{ memory, descriptors int64 }

const unlimited = math.MaxInt64

func findCapacity() capacity {
	c := capacity{memory: unlimited, descriptors: 1 << 20}
	if limit, err := memlimit.FromCgroup(); err == nil && limit > 0 {
		c.memory = int64(min(limit, unlimited))
	}
	var files syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files) == nil {
		c.descriptors = int64(min(files.Cur, uint64(c.descriptors)))
	}
	return c
}

// fit chooses the limits that the operator has left to the server.
func (c capacity) fit(l config.Limits) config.Limits {
	l.Connections = cmp.Or(l.Connections, int(max(64, min(16384, c.descriptors/2, c.memory/(256<<10)))))
	// On its way to a plugin a body is copied and parsed into several times its size.
	l.RequestMemory = cmp.Or(l.RequestMemory, max(2*l.RequestBody, config.Size(min(128<<20, c.memory/32)&^(1<<20-1))))
	l.OutputMemoryTotal = cmp.Or(l.OutputMemoryTotal, config.Size(max(1<<20, min(512<<20, c.memory/16))))
	return l
}

// processes is how many real ones all sandboxes may run. Each takes about four descriptors.
func (c capacity) processes() int64 { return c.descriptors / 6 }

// spillFiles is how many output logs may be on disk.
func (c capacity) spillFiles() int64 { return c.descriptors / 6 }

// LimitHeap has the garbage collector work harder as the heap nears half the
// memory of the program's cgroup, unless GOMEMLIMIT is set. The other half is
// for plugins' instances and for processes, which the collector does not count.
func LimitHeap() {
	if memory := findCapacity().memory; memory != unlimited && debug.SetMemoryLimit(-1) == unlimited {
		debug.SetMemoryLimit(memory / 2)
	}
}
