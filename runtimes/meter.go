package runtimes

import "time"

// Meter is a [Machine] that can say what it uses.
type Meter interface {
	// Measure reads the machine's counters. The machine must not be frozen.
	Measure() (Reading, error)
	// MeasureDisk adds up the files in the machine's store, which takes long if they are many.
	MeasureDisk() (int64, error)
}

// Reading is the result of [Meter.Measure].
type Reading struct {
	// CPUTime counts from the machine's start.
	CPUTime time.Duration
	// Memory is bytes, without Cache. Cache is 0 where it is not known.
	Memory, Cache int64
}
