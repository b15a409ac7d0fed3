package main

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptrace"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"time"
)

// residentMB returns the server's resident memory.
func (s *server) residentMB() (float64, error) {
	text, err := exec.Command("ps", "-o", "rss=", "-p", strconv.Itoa(s.cmd.Process.Pid)).Output()
	if err != nil {
		return 0, err
	}
	kib, err := strconv.ParseFloat(strings.TrimSpace(string(text)), 64)
	return kib * 1024 / 1e6, err
}

// longPolls measures what waiting polls add to the server, and then checks
// that every one of them was indeed waiting.
func longPolls(b *bench) error {
	const polls = 1000
	ours, err := b.sandhost("none", "")
	if err != nil {
		return err
	}
	ctx := context.Background()
	if err := ours.post(ctx, "/v1/bash/exec", `{"session_id":"polls","command":"head -n1","async_mode":true}`, ""); err != nil {
		return err
	}
	before, err := ours.residentMB()
	if err != nil {
		return err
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
	if err := errors.Join(failures...); err != nil {
		return err
	}
	row{work: "Memory of 1,000 waiting long polls", ours: fmt.Sprintf("%+.0f MB", during-before), goal: "under 100 MB", missed: during-before >= 100}.print()
	return nil
}
