package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"time"

	"github.com/sandhost/sandhost/host"
)

// drainPoll is how often "drain --wait" counts the sandboxes.
const drainPoll = 250 * time.Millisecond

func drain(ctx context.Context, flags *flag.FlagSet, args []string) error {
	undo := flags.Bool("undo", false, "take new sandboxes again")
	wait := flags.Bool("wait", false, "return only when the server has no sandbox left")
	cfg, err := loadConfig(flags, configFlags(flags), args)
	if err != nil {
		return err
	} else if *undo && *wait {
		return errors.New("--wait cannot go with --undo")
	}
	for said := (host.DrainState{}); ; {
		state, err := host.RequestDrain(ctx, cfg, !*undo)
		switch {
		case err != nil:
			return err
		case *undo && state.Draining:
			return errors.New("the server is still draining: it is shutting down, or cluster.draining lists it")
		case *undo:
			fmt.Println("the server takes new sandboxes")
			return nil
		case state != said:
			fmt.Printf("draining: %d sandboxes and %d snapshots are left\n", state.Sandboxes, state.Snapshots)
		}
		if said = state; !*wait || state.Sandboxes == 0 {
			return nil
		}
		select {
		case <-ctx.Done():
			return errors.New("interrupted; the server goes on draining")
		case <-time.After(drainPoll):
		}
	}
}
