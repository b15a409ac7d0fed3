package drivertest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/sandhost/sandhost/runtimes"
)

// fakeImage is the one file in a fake checkpoint.
const fakeImage = "fake.json"

// fakeMemory is all that a fake checkpoint holds.
type fakeMemory struct {
	LastID    runtimes.ID
	Processes map[runtimes.ID]*savableProcess
	Conns     map[runtimes.ID]*echoConn
}

// memoryMachine is a machine of a [Fake] with Memory. Its processes are data, and no goroutine has any of their state.
type memoryMachine struct {
	*FakeMachine
	// thaw is the release of the latest checkpoint.
	thaw atomic.Pointer[func()]

	mu      sync.Mutex // also guards its processes and connections
	changed sync.Cond
	memory  fakeMemory
	untaken map[runtimes.ID]bool
	// busy counts the steps that a hold must wait for.
	holds, busy int
}

func newMemoryMachine(base *FakeMachine, memory fakeMemory) *memoryMachine {
	m := &memoryMachine{FakeMachine: base, untaken: map[runtimes.ID]bool{}}
	m.memory = fakeMemory{memory.LastID, map[runtimes.ID]*savableProcess{}, map[runtimes.ID]*echoConn{}}
	m.changed.L = &m.mu
	for id, p := range memory.Processes {
		m.memory.Processes[id], m.untaken[id], p.machine, p.id = p, true, m, id
	}
	for id, k := range memory.Conns {
		m.memory.Conns[id], m.untaken[id], k.machine, k.id = k, true, m, id
	}
	context.AfterFunc(m.life, m.wake)
	return m
}

func (m *memoryMachine) wake() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.changed.Broadcast()
}

func (m *memoryMachine) isHeldLocked() bool { return m.holds > 0 && m.life.Err() == nil }

// stepLocked lets go of m.mu for a step that a hold must wait for.
func (m *memoryMachine) stepLocked(step func()) {
	m.busy++
	m.mu.Unlock()
	step()
	m.mu.Lock()
	m.busy--
	m.changed.Broadcast()
}

// Restore implements [runtimes.Restorer].
func (f *Fake) Restore(ctx context.Context, spec runtimes.BootSpec, dir string) (runtimes.Restored, error) {
	var memory fakeMemory
	text, err := os.ReadFile(filepath.Join(dir, fakeImage))
	if err == nil {
		err = json.Unmarshal(text, &memory)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", runtimes.ErrCannotRestore, err)
	}
	base, err := f.boot(ctx, spec)
	if err != nil {
		return nil, err
	}
	return newMemoryMachine(base, memory), nil
}

func (m *memoryMachine) Hold(ctx context.Context) (release func(), err error) {
	if err := runtimes.CheckRunning(ctx, m); err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, m.wake)()
	m.mu.Lock()
	defer m.mu.Unlock()
	for m.holds++; m.busy > 0; m.changed.Wait() {
		if err := runtimes.CheckRunning(ctx, m); err != nil {
			m.holds--
			m.changed.Broadcast()
			return nil, err
		}
	}
	return sync.OnceFunc(func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.holds--
		m.changed.Broadcast()
	}), nil
}

func (m *memoryMachine) Checkpoint(ctx context.Context, dir string) (runtimes.Frozen, error) {
	if err := runtimes.CheckRunning(ctx, m); err != nil {
		return runtimes.Frozen{}, err
	}
	m.mu.Lock()
	text, err := json.Marshal(m.memory)
	if m.holds == 0 {
		err = errors.New("a sandbox must be held before its checkpoint")
	}
	m.mu.Unlock()
	if err == nil {
		err = os.WriteFile(filepath.Join(dir, fakeImage), text, 0o600)
	}
	if err != nil {
		return runtimes.Frozen{}, err
	}
	frozen, err := m.Freeze(ctx)
	if err == nil {
		frozen.Release = sync.OnceFunc(frozen.Release)
		m.thaw.Store(&frozen.Release)
	}
	return frozen, err
}

// Close also ends the freeze of a checkpoint, for which the store's close would wait.
func (m *memoryMachine) Close() error {
	m.Crash()
	if thaw := m.thaw.Load(); thaw != nil {
		(*thaw)()
	}
	return m.FakeMachine.Close()
}

// takeLocked claims what a restore has brought.
func takeLocked[T any](m *memoryMachine, from map[runtimes.ID]*T, id runtimes.ID) (*T, error) {
	if from[id] == nil || !m.untaken[id] {
		return nil, fmt.Errorf("the checkpoint has nothing of that id to give back: %w", fs.ErrNotExist)
	}
	delete(m.untaken, id)
	return from[id], nil
}

func (m *memoryMachine) TakeProcess(id runtimes.ID, stdout, stderr io.WriteCloser) (runtimes.Process, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	p, err := takeLocked(m, m.memory.Processes, id)
	if err != nil {
		return nil, err
	}
	p.runLocked(stdout, stderr)
	return p, nil
}

func (m *memoryMachine) TakeConn(id runtimes.ID) (net.Conn, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	k, err := takeLocked(m, m.memory.Conns, id)
	if err != nil {
		return nil, err
	}
	return k, nil
}

func (m *memoryMachine) CloseRest() {
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.memory.Processes, func(id runtimes.ID, _ *savableProcess) bool { return m.untaken[id] })
	maps.DeleteFunc(m.memory.Conns, func(id runtimes.ID, _ *echoConn) bool { return m.untaken[id] })
	clear(m.untaken)
}
