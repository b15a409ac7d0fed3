package main

import (
	"fmt"
	"time"
)

const plainHandler = "A plain Go handler"

func bashExec(b *bench) error {
	ours, err := b.sandhost("none", "")
	if err != nil {
		return err
	}
	plain, err := b.plain()
	if err != nil {
		return err
	}
	times, err := interleave(300, 1500, ours.echo, plain.echo)
	if err != nil {
		return err
	}
	atMost(1.15, "`/v1/bash/exec` of `echo hi`, median", times[0], plainHandler, times[1]).print()

	const clients, requests = 16, 400
	burst := func(s *server) func() error {
		return func() error { return spread(clients, requests, func(int) error { return s.echo() }) }
	}
	if times, err = interleave(1, 9, burst(ours), burst(plain)); err != nil {
		return err
	}
	rate := func(d time.Duration) string { return fmt.Sprintf("%.0f/s", requests/d.Seconds()) }
	share := ratio(times[1], times[0])
	row{
		work: "The same, rate at 16 clients", ours: rate(times[0]), beside: plainHandler + ": " + rate(times[1]),
		result: fmt.Sprintf("%.0f%%", 100*share), goal: "at least 85%", missed: share < 0.85,
	}.print()

	if err := idleFilter(b, ours); err != nil {
		return err
	}

	const work = "The same in a `namespace` sandbox, median"
	confined, err := b.sandhost("namespace", "")
	if err != nil {
		skipped(work, err.Error()).print()
		return nil
	}
	if times, err = interleave(300, 1500, confined.echo, ours.echo); err != nil {
		return err
	}
	atMost(1.2, work, times[0], "Isolation `none`", times[1]).print()
	if times, err = interleave(1, 9, burst(confined), burst(ours)); err != nil {
		return err
	}
	atMost(1.2, "The same, 400 of them from 16 clients", times[0], "Isolation `none`", times[1]).print()
	return nil
}

// idleFilter compares a server whose policy matches nothing with one that has no filter.
func idleFilter(b *bench, unfiltered *server) error {
	filtered, err := b.sandhost("none", "[plugins.policy.config]\ndeny = ['\\brm\\s+-rf', '^shutdown']\nhold = ['git\\s+push']\nmask = ['sk-live-51Hx9a']\n")
	if err != nil {
		return err
	}
	times, err := interleave(300, 1500, filtered.echo, unfiltered.echo)
	if err != nil {
		return err
	}
	atMost(1.1, "The same behind `policy`, with rules that it does not match, median", times[0], "No filter", times[1]).print()
	return nil
}
