package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandhost/sandhost/host"
	"github.com/sandhost/sandhost/host/config"
)

// drainPoll is how often "drain --wait" counts the sandboxes.
const drainPoll = 250 * time.Millisecond

func drainCommand() *cobra.Command {
	var undo, wait bool
	cmd, _ := settingsCommand("drain", "Have the running server take no new sandboxes", func(ctx context.Context, cfg *config.Config) error {
		return drain(ctx, cfg, undo, wait)
	})
	cmd.Flags().BoolVar(&undo, "undo", false, "take new sandboxes again")
	cmd.Flags().BoolVar(&wait, "wait", false, "return only when the server has no sandbox left")
	return cmd
}

func drain(ctx context.Context, cfg *config.Config, undo, wait bool) error {
	if undo && wait {
		return errors.New("--wait cannot go with --undo")
	}
	for said := (host.DrainState{}); ; {
		state, err := host.RequestDrain(ctx, cfg, !undo)
		switch {
		case err != nil:
			return err
		case undo && state.Draining:
			return errors.New("the server is still draining: it is shutting down, or cluster.draining lists it")
		case undo:
			fmt.Println("the server takes new sandboxes")
			return nil
		case state != said:
			fmt.Printf("draining: %d sandboxes and %d snapshots are left\n", state.Sandboxes, state.Snapshots)
		}
		if said = state; !wait || state.Sandboxes == 0 {
			return nil
		}
		select {
		case <-ctx.Done():
			return errors.New("interrupted; the server goes on draining")
		case <-time.After(drainPoll):
		}
	}
}
