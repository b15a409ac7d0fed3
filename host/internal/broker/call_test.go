package broker

import (
	"errors"
	"sync"
	"testing"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/sandbox"
)

func TestEnteringASandboxChangesOnlyLaterCalls(t *testing.T) {
	w := newWorld(t, config.Grants{})
	p := w.puppet(t, "a", w.sandbox)
	p.ok("$log", `log.create {}`)
	task := p.in.tasks[p.task]
	before, other, left := task.newCall(nil), &sandbox.Sandbox{ID: "other"}, 0

	// The race detector watches these readers.
	var wg sync.WaitGroup
	wg.Go(func() { task.frozen() })
	wg.Go(func() { before.encode(nil, errors.New("failed")) })
	if err := task.newCall(nil).Enter(other, func() { left++ }); err != nil {
		t.Fatal(err)
	}
	wg.Wait()

	if before.Scope.Sandbox != w.sandbox || task.newCall(nil).Scope.Sandbox != other {
		t.Error("a call is in the wrong sandbox")
	}
	if before.Scope.HasTasks() {
		t.Error("the task is still in its first sandbox")
	}
	p.fails(abi.CodeBadHandle, `log.stat {"handle":"$log"}`)
	if p.ok("", `task.done {}`); left != 0 {
		t.Error("the sandbox was left before the reply was sent")
	}
	if _ = (&Pending{task: task}).Finish(t.Context(), nil); left != 1 {
		t.Errorf("the sandbox was left %d times", left)
	}
}
