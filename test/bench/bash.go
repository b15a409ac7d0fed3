package main

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptrace"
	"slices"
	"sync"
	"time"
)

func (s *server) echo() error {
	return s.post(context.Background(), "/v1/bash/exec", `{"command":"echo hi"}`, "hi\n")
}

func median(times []time.Duration) time.Duration {
	slices.Sort(times)
	return times[len(times)/2]
}

// interleave times work on each server in turn, so that both see the same noise.
func interleave(ours, plain *server, warmUp, rounds int, work func(*server) error) (a, b time.Duration, err error) {
	var times [2][]time.Duration
	for round := range warmUp + rounds {
		for i, s := range []*server{ours, plain} {
			began := time.Now()
			if err := work(s); err != nil {
				return 0, 0, err
			}
			if round >= warmUp {
				times[i] = append(times[i], time.Since(began))
			}
		}
	}
	return median(times[0]), median(times[1]), nil
}

func execLatency(ours, plain *server) (row, error) {
	a, b, err := interleave(ours, plain, 300, 2000, (*server).echo)
	ratio := float64(a) / float64(b)
	return row{
		work: "`/v1/bash/exec` of `echo hi`, median", result: fmt.Sprintf("%.2f×", ratio), goal: "at most 1.5×", met: ratio <= 1.5,
		ours: fmt.Sprintf("%.2f ms", a.Seconds()*1e3), baseline: fmt.Sprintf("%.2f ms", b.Seconds()*1e3),
	}, err
}

func execRate(ours, plain *server) (row, error) {
	const clients, each = 16, 25
	a, b, err := interleave(ours, plain, 1, 9, func(s *server) error {
		failures := make([]error, clients)
		var wg sync.WaitGroup
		for i := range clients {
			wg.Go(func() {
				for range each {
					failures[i] = errors.Join(failures[i], s.echo())
				}
			})
		}
		wg.Wait()
		return errors.Join(failures...)
	})
	rate := func(d time.Duration) string { return fmt.Sprintf("%.0f/s", clients*each/d.Seconds()) }
	return row{
		work: "The same, rate at 16 clients", ours: rate(a), baseline: rate(b),
		result: fmt.Sprintf("%.0f%%", 100*float64(b)/float64(a)), goal: "none", met: true,
	}, err
}

// longPolls measures what waiting polls add to the server, and then checks
// that every one of them was indeed waiting.
func longPolls(ours, _ *server) (row, error) {
	const polls = 1000
	ctx := context.Background()
	if err := ours.post(ctx, "/v1/bash/exec", `{"session_id":"polls","command":"head -n1","async_mode":true}`, ""); err != nil {
		return row{}, err
	}
	before, err := ours.residentMB()
	if err != nil {
		return row{}, err
	}
	failures := make([]error, polls+2)
	var sent, answered sync.WaitGroup
	sent.Add(polls)
	for i := range polls {
		answered.Go(func() {
			markSent := sync.OnceFunc(sent.Done)
			defer markSent()
			traced := httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteRequest: func(httptrace.WroteRequestInfo) { markSent() }})
			failures[i] = ours.post(traced, "/v1/bash/output", `{"session_id":"polls","wait":true,"wait_timeout":60}`, "wake\n")
		})
	}
	sent.Wait()
	time.Sleep(2 * time.Second) // for the server to take them all in
	var during float64
	during, failures[polls] = ours.residentMB()
	failures[polls+1] = ours.post(ctx, "/v1/bash/write", `{"session_id":"polls","input":"wake\n"}`, "")
	answered.Wait()
	return row{
		work: "1,000 waiting long polls, resident memory", ours: fmt.Sprintf("%.0f MB, from %.0f MB", during, before), baseline: "",
		result: fmt.Sprintf("%+.0f MB", during-before), goal: "under 100 MB more", met: during-before < 100,
	}, errors.Join(failures...)
}
