package command_test

import (
	"errors"
	"runtime"
	"testing"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
)

func TestWatchdogTellsGarbageFromWhatIsHeld(t *testing.T) {
	for _, keep := range []bool{false, true} {
		runtime.GC()
		budget, ctx := command.NewBudget(t.Context(), command.Limits{Memory: 4 << 20})
		watchdog := (&command.Call{Context: ctx, Budget: budget}).Watchdog()
		var held [][]byte
		var err error
		for i := 0; i < 1000 && err == nil; i++ {
			if err = watchdog.Add(32 << 10); !keep {
				held = nil
			}
			held = append(held, make([]byte, 32<<10))
		}
		if limit, stopped := errors.AsType[*command.LimitError](err); stopped != keep || stopped && limit.Option != "Memory" {
			t.Errorf("holding %d blocks: got %v", len(held), err)
		}
		_ = budget.Stop(nil)
	}
}
