package broker

import (
	"context"
	"errors"
	"io/fs"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/sandbox"
	"github.com/sandhost/sandhost/host/internal/share"
	"github.com/sandhost/sandhost/runtimes"
)

// stoppingMachine finds that its sandbox was stopped under it.
type stoppingMachine struct {
	idleMachine
	stop func()
}

func (l stoppingMachine) Start(context.Context, runtimes.Spec) (runtimes.Process, error) {
	l.stop()
	return nil, fs.ErrClosed
}

func TestAnOperationThatAStopCutsShortSaysSo(t *testing.T) {
	w := newWorld(t, config.Grants{Spawn: []string{"*"}})
	w.sandbox.Machine = stoppingMachine{stop: func() { w.broker.EndSandbox(w.sandbox) }}
	result, _ := w.puppet(t, "a", w.sandbox).send(frameOf(`proc.spawn {"runtime":"one"}`), time.Minute)
	if result.Error == nil || result.Error.Code != abi.CodeUnavailable || result.Error.Message != sandbox.ErrStopped.Error() {
		t.Errorf("got %+v", result.Error)
	}
}

func TestAConflictThatAStopCausedSaysSo(t *testing.T) {
	w := newWorld(t, config.Grants{})
	p := w.puppet(t, "a", w.sandbox)
	task := p.in.tasks[p.task]
	w.broker.EndSandbox(w.sandbox)
	p.send(frameOf(`reply.send {"status":409}`), time.Minute)
	if a := <-task.answers; !errors.Is(a.err, sandbox.ErrStopped) {
		t.Errorf("got status %d, %v", a.status, a.err)
	}
}

func TestAReplyWaitsForTheEndOfItsEvent(t *testing.T) {
	w := newWorld(t, config.Grants{})
	p := w.puppet(t, "a", w.sandbox)
	task := p.in.tasks[p.task]
	p.in.lock()
	err := task.newCall([]byte("{}")).ReplyLocked(200, nil, nil)
	early := len(task.answers)
	p.in.unlock()
	if err != nil || early != 0 || len(task.answers) != 1 {
		t.Errorf("%v; %d answers were out during the event, and %d after it", err, early, len(task.answers))
	}
}

func TestRepliesThatWaitForClientsAreBounded(t *testing.T) {
	w := newWorld(t, config.Grants{})
	w.broker.Replies = share.New(4 * freeReply)
	reply := func() answer {
		p := w.puppet(t, "a", w.sandbox)
		task := p.in.tasks[p.task]
		p.send(frameOf("reply.send {}\n"+strings.Repeat(" ", 2*freeReply)), time.Minute)
		return <-task.answers
	}
	first, second := reply(), reply()
	if first.body == nil || !errors.Is(second.err, errReplyMemory) {
		t.Fatalf("got %v, then %v", first.err, second.err)
	}
	first.release()
	if third := reply(); third.body == nil {
		t.Errorf("after the first was sent: %v", third.err)
	}
}

func TestAnInstanceIsShedAfterALargeEventOnceItIsIdle(t *testing.T) {
	w := newWorld(t, config.Grants{})
	synctest.Test(t, func(t *testing.T) {
		p := w.puppet(t, "a", w.sandbox)
		p.in.complete(p.in.tasks[p.task], 1, make([]byte, largeEvent))
		instances := func() int {
			time.Sleep(2 * shedAfter)
			return w.broker.Stats()[0].Instances
		}
		if instances() != 1 {
			t.Error("it was closed with a task in it")
		}
		if p.send(frameOf("task.done {}"), 0); instances() != 0 {
			t.Error("it was kept")
		}
	})
}
