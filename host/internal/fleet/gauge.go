package fleet

import (
	"context"
	"sync"
	"time"

	"github.com/sandhost/sandhost/runtimes"
)

const (
	// A reading serves all who look within gaugeFresh. One older than gaugeStale is no base for the
	// processor's use, so two are then taken, gaugeGap apart.
	gaugeFresh = time.Second
	gaugeStale = 30 * time.Second
	gaugeGap   = 250 * time.Millisecond
	// A running sandbox's files are measured at most every gaugeDiskAge, and for 1/diskShare of the time.
	gaugeDiskAge = 5 * time.Second
	// diskPatience is how long a request waits for a measurement of files, which then goes on for the next request.
	diskPatience = 300 * time.Millisecond
	// diskTurns bounds the measurements that run at once for those who look.
	diskTurns = 2
)

// Gauge is what a sandbox uses now. A field is nil if it is not known.
type Gauge struct {
	// CPU is cores, and the others are bytes.
	CPU    *float64 `json:"cpu,omitempty"`
	Memory *int64   `json:"memory,omitempty"`
	Disk   *int64   `json:"disk,omitempty"`
}

// gauge is a sandbox's latest [Gauge], and what the next is measured against. Its mu is held only to read and set fields.
type gauge struct {
	mu sync.Mutex
	Gauge
	// run is the start of the run that CPU, Memory and cpuTime are about.
	run, readAt time.Time
	cpuTime     time.Duration
	// diskDone is closed when the measurement under way ends, and nil if there is none.
	diskDone chan struct{}
	diskDue  time.Time
}

// Gauge measures a sandbox. It neither wakes it nor counts as its use, and waits for no start, stop or copy.
func (f *Fleet) Gauge(ctx context.Context, id string) Gauge {
	m, err := f.find(id)
	if err != nil {
		return Gauge{}
	}
	patience := time.After(diskPatience)
	diskDone := f.gaugeDisk(m)
	if !m.gaugeLoad(false) {
		time.Sleep(gaugeGap)
		m.gaugeLoad(true)
	}
	if diskDone != nil {
		select {
		case <-diskDone:
		case <-patience:
		case <-ctx.Done():
		}
	}
	f.mu.Lock()
	r, frozen, saved := m.run, m.paused != nil, m.saved
	f.mu.Unlock()
	g := &m.gauge
	g.mu.Lock()
	defer g.mu.Unlock()
	now := g.Gauge
	switch {
	case r == nil && saved != nil:
		now = Gauge{Disk: new(saved.FileBytes + saved.Bytes)}
	case r == nil || !g.run.Equal(r.startedAt):
		now.CPU, now.Memory = nil, nil
	case frozen:
		now.CPU = new(0.0)
	}
	return now
}

// gaugeLoad reads the processor and memory of a running sandbox, unless that was just done and again is false.
// It returns false if the processor's use needs a second reading.
func (m *member) gaugeLoad(again bool) (complete bool) {
	if !m.mu.TryLock() { // it may be frozen; the last reading stands
		return true
	}
	defer m.mu.Unlock()
	if m.run == nil || m.run.died() || m.paused != nil {
		return true
	}
	meter, ok := m.run.Machine.(runtimes.Meter)
	if !ok {
		return true
	}
	g := &m.gauge
	g.mu.Lock()
	age, hasCPU := time.Since(g.readAt), g.CPU != nil
	hasBase := g.run.Equal(m.run.startedAt) && age < gaugeStale
	g.mu.Unlock()
	switch {
	case hasBase && age < gaugeGap:
		return hasCPU || again
	case hasBase && hasCPU && age < gaugeFresh:
		return true
	}
	reading, err := meter.Measure()
	if err != nil {
		return true
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.CPU = nil; hasBase { // the total drops if a process ends that nothing waits for
		g.CPU = new(max(reading.CPUTime-g.cpuTime, 0).Seconds() / time.Since(g.readAt).Seconds())
	}
	g.run, g.readAt, g.cpuTime, g.Memory = m.run.startedAt, time.Now(), reading.CPUTime, &reading.Memory
	return hasBase
}

// gaugeDisk has a sandbox's files measured in the background, if that is due. The channel closes when that ends, and is nil if it is not due.
func (f *Fleet) gaugeDisk(m *member) <-chan struct{} {
	f.mu.Lock()
	defer f.mu.Unlock()
	g, r := &m.gauge, m.run
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case g.diskDone != nil:
		return g.diskDone
	case f.closed || f.settings.Load().levelOf(&m.record).Unconfined || r != nil && time.Now().Before(g.diskDue):
		return nil
	case r == nil && m.hostFolder != "": // only its driver counts that folder, so the last figure stands
		return nil
	case r == nil && m.disk.settled:
		g.Disk = new(m.disk.bytes)
		return nil
	}
	done := make(chan struct{})
	g.diskDone = done
	f.watchers.Go(func() {
		defer close(done)
		bytes, took, ok := f.measureInTurn(m, r)
		g.mu.Lock()
		defer g.mu.Unlock()
		if g.diskDone = nil; ok {
			g.Disk, g.diskDue = &bytes, time.Now().Add(max(gaugeDiskAge, diskShare*took))
		}
	})
	return done
}

// measureInTurn measures a sandbox's files, through its run if that is not nil. It gives up if the fleet closes first.
func (f *Fleet) measureInTurn(m *member, r *run) (bytes int64, took time.Duration, ok bool) {
	select {
	case f.diskTurns <- struct{}{}:
		defer func() { <-f.diskTurns }()
	case <-f.closing.Done():
		return 0, 0, false
	}
	began := time.Now()
	if r != nil {
		bytes = r.measureDisk()
	} else {
		bytes = f.measure(m, gaugeDiskAge)
	}
	return bytes, time.Since(began), true
}
