package broker

import (
	"io/fs"
	"testing"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/runtimes"
)

// stoppingLauncher finds that its sandbox was stopped under it.
type stoppingLauncher struct {
	idleLauncher
	stop func()
}

func (l stoppingLauncher) Start(runtimes.Spec) (runtimes.Process, error) {
	l.stop()
	return nil, fs.ErrClosed
}

func TestAnOperationThatAStopCutsShortSaysSo(t *testing.T) {
	w := newWorld(t, config.Grants{Spawn: []string{"*"}})
	w.sandbox.Launcher = stoppingLauncher{stop: func() { w.broker.EndSandbox(w.sandbox) }}
	result, _ := w.puppet(t, "a", w.sandbox).send(frameOf(`proc.spawn {"runtime":"one"}`), time.Minute)
	if result.Error == nil || result.Error.Code != abi.CodeUnavailable || result.Error.Message != errStopped.Error() {
		t.Errorf("got %+v", result.Error)
	}
}

func TestAReplyWaitsForTheEndOfItsEvent(t *testing.T) {
	w := newWorld(t, config.Grants{})
	p := w.puppet(t, "a", w.sandbox)
	task := p.in.tasks[p.task]
	p.in.lock()
	_, err := replySend(&call{task: task, payload: []byte("{}")}, abi.ReplyArgs{})
	early := len(task.answers)
	p.in.unlock()
	if err != nil || early != 0 || len(task.answers) != 1 {
		t.Errorf("%v; %d answers were out during the event, and %d after it", err, early, len(task.answers))
	}
}
