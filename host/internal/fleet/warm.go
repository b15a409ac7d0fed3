package fleet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/snapshot"
	"github.com/sandhost/sandhost/host/internal/stored"
	"github.com/sandhost/sandhost/runtimes"
)

// A template with a warm command starts its sandboxes from an unlisted snapshot, which has the files and memory that
// the command left. The first create that needs that snapshot makes it, in a sandbox of the same team. Its key is the
// digest of the template, and after a dot the digest of the snapshot, image and workspace that the command started with.

const (
	// maxWarm bounds the snapshots that one team has of one template. The oldest gives way.
	maxWarm = 4
	// maxWarmOutput is how much of the end of a failed command's output is reported.
	maxWarmOutput = 2000
)

var (
	causeWarmed  = stopCause{key: "warmed", sentence: "the sandbox was stopped when its template's warm command had ended", skipHooks: true}
	errStaleWarm = errors.New("the memory of its warm template cannot be restored")
)

func digestOf(values ...any) string {
	text, _ := json.Marshal(values) // settings and names cannot fail
	return hashToken(string(text))
}

// warmKeyPrefix returns what the keys of a template's snapshots start with now.
func (f *Fleet) warmKeyPrefix(template string) string {
	t, _ := f.settings.Load().Template(template)
	return digestOf(template, t, f.opts.Port) + "." // its processes have the port in their variables
}

// createWarm is [Fleet.create] for a request whose template has a warm command. base is the template's own snapshot, or nil.
func (f *Fleet) createWarm(ctx context.Context, r Request, base *snapshot.Record) (Info, error) {
	for isRetry := false; ; isRetry = true {
		warm, err := f.useWarm(ctx, r, base)
		if err != nil {
			return Info{}, err
		}
		var info Info
		planned, err := f.plan(r, warm)
		if err == nil {
			saved, damaged := readSaved(f.snapshots.MemoryFolder(warm.ID))
			r.needsMemory = !isRetry && (damaged != nil || saved.checkFits(f.settings.Load(), &planned) == nil)
			info, err = f.create(ctx, planned, warm, r)
		}
		stale := errors.Is(err, errStaleWarm) // as with another runsc or processor
		if stale {
			f.snapshots.DropWarm(warm.ID)
		}
		f.snapshots.Release(warm.ID)
		if !stale {
			return info, err
		}
	}
}

// useWarm returns the warm snapshot for a request, and makes it if there is none. The caller releases it.
func (f *Fleet) useWarm(ctx context.Context, r Request, base *snapshot.Record) (*snapshot.Record, error) {
	// Of the request, only what decides the files may shape the snapshot: the next caller gets it too.
	own := Request{Team: r.Team, Template: r.Template, Image: r.Image, Workspace: r.Workspace, IdleStop: new(config.Duration)}
	var baseID string
	if base != nil {
		own.Env, baseID = base.Env, base.ID
	}
	planned, err := f.plan(own, base)
	if err != nil {
		return nil, err
	}
	cfg := f.settings.Load()
	t, _ := cfg.Template(planned.Template)
	if err := cfg.CheckWarm(t); err != nil {
		return nil, abi.Errorf(abi.CodeConflict, "templates.%s.warm in sandbox.toml %v", planned.Template, err)
	}
	if planned.wantedImage != "" {
		img, err := f.useImage(ctx, &planned, own)
		if err != nil {
			return nil, err
		}
		defer f.Images(planned.ImageTeam).Release(img.ID)
	}
	key := f.warmKeyPrefix(planned.Template) + digestOf(baseID, planned.Image, planned.ImageName, own.Workspace)
	if warm := f.snapshots.UseWarm(planned.Team, key); warm != nil {
		return warm, nil
	}
	f.mu.Lock()
	err = f.checkCountLocked(&member{record: planned}) // so that no command runs for a create that would be refused
	f.mu.Unlock()
	if err != nil {
		return nil, err
	}
	began := time.Now()
	turn, leave, err := f.awaitTurnToWarm(ctx, nameKey{planned.Team, planned.Template})
	if err != nil {
		return nil, err
	}
	defer leave()
	if warm := f.snapshots.UseWarm(planned.Team, key); warm != nil {
		return warm, nil
	}
	if turn.failedKey == key && turn.failedAt.After(began) { // the attempt that this request has waited for
		return nil, turn.failure
	}
	warm, err := f.makeWarm(planned, base, own, key)
	if err != nil {
		turn.failedKey, turn.failedAt, turn.failure = key, time.Now(), err
		return nil, err
	}
	if err := f.undoIfOverQuota(warm.Team, func() { f.snapshots.DropWarm(warm.ID) }); err != nil {
		f.snapshots.Release(warm.ID)
		return nil, err
	}
	f.dropReplacedWarm(warm)
	return warm, nil
}

// warmTurn is one team's use of a template's warm command. Whoever has filled taken may use the other fields.
type warmTurn struct {
	taken     chan struct{}
	failedKey string
	failedAt  time.Time
	failure   error
}

// awaitTurnToWarm lets a team run one warm command of a template at a time. The fleet's close waits for leave.
func (f *Fleet) awaitTurnToWarm(ctx context.Context, template nameKey) (_ *warmTurn, leave func(), err error) {
	f.mu.Lock()
	if f.closed {
		f.mu.Unlock()
		return nil, nil, errClosed
	} else if f.warmTurns[template] == nil {
		f.warmTurns[template] = &warmTurn{taken: make(chan struct{}, 1)}
	}
	turn := f.warmTurns[template]
	f.watchers.Add(1)
	f.mu.Unlock()
	select {
	case turn.taken <- struct{}{}:
		return turn, func() { <-turn.taken; f.watchers.Done() }, nil
	case <-ctx.Done():
		f.watchers.Done()
		return nil, nil, context.Cause(ctx)
	}
}

// makeWarm runs a template's warm command in a sandbox of its own, and takes the snapshot. The
// caller releases that. It goes on if its client gives up, so that the client's next try is quick.
func (f *Fleet) makeWarm(planned record, base *snapshot.Record, r Request, key string) (*snapshot.Record, error) {
	planned.warming, planned.ExpiresAt, planned.Lifetime = true, time.Time{}, 0
	f.opts.Log.Info("running a template's warm command", "template", planned.Template, "team", planned.Team, "sandbox", planned.ID)
	if _, err := f.create(f.closing, planned, base, r); err != nil {
		return nil, err
	}
	m, err := f.lock(planned.ID)
	if err != nil {
		return nil, err
	}
	started := m.run
	m.mu.Unlock() // the command may use the sandbox's own API
	p, err := f.runWarmCommand(started)
	m.mu.Lock()
	defer m.mu.Unlock()
	defer f.forgetLocked(m)
	defer f.stopLocked(m, causeWarmed)
	if err != nil {
		return nil, err
	} else if m.run != started || started.died() {
		p.Close()
		return nil, runtimes.ErrStopped
	}
	started.warmCommands = append(started.warmCommands, p)
	next := m.nextSnapshot()
	next.Warm = key
	return f.snapshots.Capture(f.closing, next, nil, f.freezerLocked(m, copying{memory: true, lasts: true}))
}

// runWarmCommand returns the command once it has succeeded. Closing it ends what it has left running.
func (f *Fleet) runWarmCommand(r *run) (runtimes.Process, error) {
	if r == nil {
		return nil, runtimes.ErrStopped
	}
	cfg := f.settings.Load()
	t, _ := cfg.Template(r.Template)
	ctx, cancel := context.WithTimeoutCause(f.closing, time.Duration(t.WarmTime), fmt.Errorf("has not ended within %v, which is its warm_time", t.WarmTime))
	defer cancel()
	var output outputTail
	p, err := r.Machine.Start(ctx, runtimes.Spec{
		Argv: []string{"/bin/sh", "-c", t.Warm}, Dir: r.Workspace, Stdout: &output, Stderr: &output,
		Env: r.Environ(map[string]string{"PATH": r.Runtimes(cfg.runtimes).Path(), "PWD": r.Workspace}),
	})
	if err != nil {
		return nil, stored.Explain(fmt.Sprintf("starting templates.%s.warm", r.Template), err)
	}
	keep := context.AfterFunc(ctx, p.Close)
	switch exit := p.Wait(); {
	case !keep():
		err = context.Cause(ctx)
	case exit.Code != 0:
		p.Close()
		err = fmt.Errorf("ended with code %d", exit.Code)
	default:
		return p, nil
	}
	if f.closing.Err() != nil {
		return nil, errClosed
	}
	f.opts.Log.Warn("a template's warm command has failed", "template", r.Template, "team", r.Team, "error", err, "output", output.String())
	detail := "its output ends: " + output.String()
	if r.Team != "" { // no filter has masked it
		detail = "the server's log has its output"
	}
	return nil, abi.Errorf(abi.CodeConflict, "the command templates.%s.warm of sandbox.toml %v; %s", r.Template, err, detail)
}

// dropReplacedWarm drops the snapshots that a new one takes the place of, and those beyond maxWarm.
func (f *Fleet) dropReplacedWarm(made *snapshot.Record) {
	kept := 1
	for _, old := range slices.Backward(f.snapshots.Warm()) {
		switch {
		case old.ID == made.ID || old.Team != made.Team || old.Template != made.Template:
		case kept == maxWarm || old.ImageName == made.ImageName && old.Workspace == made.Workspace && (old.Image != made.Image || old.Parent != made.Parent):
			f.snapshots.DropWarm(old.ID)
		default:
			kept++
		}
	}
}

// dropOutdatedWarm drops the snapshots whose template has changed, or is no longer their team's.
func (f *Fleet) dropOutdatedWarm() {
	for _, warm := range f.snapshots.Warm() {
		if !strings.HasPrefix(warm.Warm, f.warmKeyPrefix(warm.Template)) || f.settings.Load().checkTeam(&record{Team: warm.Team, Template: warm.Template}) != nil {
			f.snapshots.DropWarm(warm.ID)
		}
	}
}

// outputTail keeps the last maxWarmOutput bytes.
type outputTail struct {
	mu   sync.Mutex
	data []byte
}

func (o *outputTail) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.data = append(o.data, p...)
	o.data = o.data[max(0, len(o.data)-maxWarmOutput):]
	return len(p), nil
}

func (*outputTail) Close() error { return nil }

func (o *outputTail) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return strings.TrimSpace(strings.ToValidUTF8(string(o.data), ""))
}
