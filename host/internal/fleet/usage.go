package fleet

import (
	"runtime"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/runtimes"
)

const (
	sampleInterval = 5 * time.Second
	maxSamples     = 720
	// leastSampleGap keeps a client that polls from pushing out the history.
	leastSampleGap = time.Second
	// A timed sample measures the disk anew after diskInterval, and only so often that this takes 1/diskShare of the time.
	diskInterval = 30 * time.Second
	diskShare    = 200
)

// usage is a sandbox's samples, and what the next one is measured against. It is under member.mu.
type usage struct {
	samples []abi.Sample
	// run is the start of the run that the fields below are about.
	run, readAt, diskDue time.Time
	cpuTime              time.Duration
	disk                 int64
}

// Usage measures a sandbox if it is running, and returns its samples.
func (f *Fleet) Usage(name string) ([]abi.Sample, error) {
	m, err := f.lock(name)
	if err != nil {
		return nil, err
	}
	defer m.mu.Unlock()
	err = m.sampleLocked(true)
	return append([]abi.Sample{}, m.usage.samples...), err
}

// sampleWhileRunning takes the timed samples of a run.
func (m *member) sampleWhileRunning(r *run) {
	for ticks := time.Tick(sampleInterval); ; {
		select {
		case <-r.stopped:
			return
		case <-ticks:
		}
		m.mu.Lock()
		_ = m.sampleLocked(false) // the history has a gap, and [Fleet.Usage] reports a lasting cause
		m.mu.Unlock()
	}
}

// sampleLocked adds a sample, if the sandbox is running. m.mu must be held.
func (m *member) sampleLocked(asked bool) error {
	if m.run == nil || m.run.died() || m.paused != nil {
		return nil
	}
	meter, ok := m.run.Machine.(runtimes.Meter)
	if !ok {
		return abi.Errorf(abi.CodeUnsupported, "a sandbox with isolation %q cannot be measured", m.run.Level.Name)
	}
	u, now := &m.usage, time.Now()
	if !u.run.Equal(m.run.startedAt) {
		*u = usage{samples: u.samples, run: m.run.startedAt, readAt: m.run.startedAt}
	} else if now.Sub(u.readAt) < leastSampleGap {
		return nil
	}
	reading, err := meter.Measure()
	if err == nil && (asked || now.After(u.diskDue)) {
		u.disk, err = meter.MeasureDisk()
		u.diskDue = now.Add(max(diskInterval, diskShare*time.Since(now)))
	}
	if err != nil {
		return err
	}
	// The total drops if a process ends that nothing waits for.
	busy := max(reading.CPUTime-u.cpuTime, 0).Seconds() / max(now.Sub(u.readAt), time.Millisecond).Seconds()
	u.cpuTime, u.readAt = reading.CPUTime, now
	u.samples = slices.Delete(u.samples, 0, max(len(u.samples)+1-maxSamples, 0))
	u.samples = append(u.samples, abi.Sample{At: now.UnixMilli(), CPU: busy, Memory: reading.Memory, Cache: reading.Cache, Disk: u.disk})
	return nil
}

// Machine returns the cores, memory and disk that all sandboxes share. What cannot be read is 0.
func (f *Fleet) Machine() abi.Resources {
	var disk unix.Statfs_t
	_ = unix.Statfs(f.opts.Dir, &disk)
	return abi.Resources{CPU: float64(runtime.NumCPU()), Memory: machineMemory(), Disk: int64(disk.Blocks * uint64(disk.Bsize))}
}
