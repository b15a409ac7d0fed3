package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"
)

// bench is what one benchmark works with.
type bench struct {
	binary   string   // the sandhost under measurement
	tools    string   // where peers and Pythons are installed
	dir      string   // an empty folder, which is removed afterwards
	appendix []string // tables that are printed after the main one
	cleanUps []func()
}

func (b *bench) perform(each benchmark) (err error) {
	if b.dir, err = os.MkdirTemp("", "sandhost-bench"); err != nil {
		return err
	}
	defer func() {
		for _, cleanUp := range slices.Backward(b.cleanUps) {
			cleanUp()
		}
		err = errors.Join(err, os.RemoveAll(b.dir))
	}()
	return each.run(b)
}

// later has f called when the benchmark ends.
func (b *bench) later(f func()) { b.cleanUps = append(b.cleanUps, f) }

// interleave times each side in turn, so that all see the same noise, and
// returns their medians. The turns rotate, since work can outlast its reply
// and would always be charged to the same neighbour.
func interleave(warmUp, rounds int, sides ...func() error) ([]time.Duration, error) {
	timed := make([]func() (time.Duration, error), len(sides))
	for i, side := range sides {
		timed[i] = func() (time.Duration, error) {
			began := time.Now()
			err := side()
			return time.Since(began), err
		}
	}
	return interleaveTimed(warmUp, rounds, timed...)
}

// interleaveTimed is for sides that time themselves, to leave out their preparation.
func interleaveTimed(warmUp, rounds int, sides ...func() (time.Duration, error)) ([]time.Duration, error) {
	times := make([][]time.Duration, len(sides))
	for round := range warmUp + rounds {
		for turn := range sides {
			i := turn
			if round%2 == 1 && turn > 0 {
				i = len(sides) - turn
			}
			took, err := sides[i]()
			if err != nil {
				return nil, err
			}
			if round >= warmUp {
				times[i] = append(times[i], took)
			}
		}
	}
	medians := make([]time.Duration, len(sides))
	for i := range times {
		slices.Sort(times[i])
		medians[i] = times[i][rounds/2]
	}
	return medians, nil
}

// spread calls work with each number below count, from so many goroutines.
func spread(clients, count int, work func(i int) error) error {
	failures := make([]error, clients)
	var wg sync.WaitGroup
	for client := range clients {
		wg.Go(func() {
			for i := client; i < count && failures[client] == nil; i += clients {
				if err := work(i); err != nil {
					failures[client] = fmt.Errorf("number %d: %w", i, err)
				}
			}
		})
	}
	wg.Wait()
	return errors.Join(failures...)
}
