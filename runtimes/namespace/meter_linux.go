package namespace

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/runtimes/internal/cgroup"
)

// Measure implements [runtimes.Meter]. It reads the sandbox's /proc, so only the cache needs a cgroup.
func (s *Sandbox) Measure() (reading runtimes.Reading, _ error) {
	err := s.withProc(func(proc *procFS) {
		reading.CPUTime, reading.Memory = time.Duration(proc.ticks())*clockTick, s.memoryUse(proc, true).total()
	})
	if group := s.cgroups.Group(cgroup.Memory); group != "" {
		stat, _ := os.ReadFile(filepath.Join(group, "memory.stat")) // then the cache is not known
		for line := range strings.Lines(string(stat)) {
			if name, value, _ := strings.Cut(strings.TrimSpace(line), " "); name == "active_file" || name == "inactive_file" {
				bytes, _ := strconv.ParseInt(value, 10, 64) // the kernel wrote it
				reading.Cache += bytes
			}
		}
	}
	return reading, err
}

// MeasureDisk implements [runtimes.Meter].
func (s *Sandbox) MeasureDisk() (int64, error) { return s.storedBytes() }

// ticks returns the processor time of the sandbox's processes, and of those that were waited for.
func (p *procFS) ticks() int64 {
	first, _ := p.stat(p.dir(1))
	ticks := first.reapedTicks
	for _, pid := range p.pids() {
		stat, _ := p.stat(p.dir(pid))
		ticks += stat.ownTicks + stat.reapedTicks
	}
	return ticks
}
