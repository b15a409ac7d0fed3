package fleet

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"os"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/dockerfile"
	"github.com/sandhost/sandhost/host/internal/egress"
	"github.com/sandhost/sandhost/host/internal/image"
	"github.com/sandhost/sandhost/host/internal/mask"
	"github.com/sandhost/sandhost/host/internal/sandbox"
	"github.com/sandhost/sandhost/host/internal/stored"
)

const (
	// buildTemplate is the template of the builds that name none, if sandbox.toml has it.
	buildTemplate = "build"
	// maxBuilds bounds the builds under way, of the operator and of each team. More wait for their turn.
	maxBuilds = 8
)

var causeStepEnded = stopCause{key: "build", sentence: "the sandbox was stopped at the end of its step of a build", skipHooks: true}

// Admit is given a build's template and the command of each RUN before any runs. Its error ends the build.
type Admit func(ctx context.Context, template string, commands [][]string) error

// Masks returns the strings that are hidden in the output of a template's sandboxes.
type Masks func(template string) *mask.Set

// BuildRequest asks for the image of a Dockerfile.
type BuildRequest struct {
	// Options needs only what describes the build. The fleet fills in where it runs.
	dockerfile.Options
	// Team has the build: its images, its cache, and the quotas of its steps.
	Team string
	// Template gives the limits and the network of each step. Offline takes the network away.
	Template string
	Offline  bool
	// Name is what its log is listed under, and Masks returns the strings that a template hides there.
	Name  string
	Masks Masks
	// Admit may be nil.
	Admit Admit
	// DefaultLifetime bounds the build if neither the template nor sandboxes.max_lifetime does. 0 is no bound.
	DefaultLifetime time.Duration
}

// Build returns the image of a Dockerfile, which the caller releases.
func (f *Fleet) Build(ctx context.Context, r BuildRequest) (*image.Image, error) {
	if err := f.Images(r.Team).Check(); err != nil {
		return nil, err
	}
	planned, err := f.planBuild(r)
	if err != nil {
		return nil, err
	}
	log, report := f.team(r.Team).buildHistory.Begin(r.Name, func(text string) string { return r.Masks(planned.Template).String(text) }), r.Report
	r.Report = func(p image.Progress) {
		log.Report(p)
		report(p)
	}
	ctx, end, err := f.beginBuild(ctx, f.team(r.Team), r.Report)
	if err != nil {
		log.End(nil, err)
		return nil, err
	}
	defer end()
	img, err := f.runBuild(ctx, r, planned)
	log.End(img, err)
	return img, err
}

// runBuild is [Fleet.Build] once the build has its turn.
func (f *Fleet) runBuild(ctx context.Context, r BuildRequest, planned record) (*image.Image, error) {
	images := f.Images(r.Team)
	cfg := f.settings.Load()
	t, err := cfg.template(&planned)
	if err != nil {
		return nil, err
	}
	if lifetime := time.Duration(cmp.Or(t.Lifetime, cfg.Sandboxes.MaxLifetime)); lifetime > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, lifetime, abi.Errorf(abi.CodeTimeout,
			"the build took more than %v, which is the lifetime of the template %q or sandboxes.max_lifetime", lifetime, planned.Template))
		defer cancel()
	} else if r.DefaultLifetime > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, r.DefaultLifetime, abi.Errorf(abi.CodeTimeout,
			"the build took more than %v; to allow more, give the template %q a lifetime", r.DefaultLifetime, buildTemplate))
		defer cancel()
	}
	downloads := planned
	if t.Network.Mode == config.HostNetwork { // a gate has no such mode
		downloads.Network = &config.Network{Mode: egress.Public}
	}
	gate := f.gate(&member{record: downloads})
	defer gate.Close()
	f.buildGates.Store(gate, nil)
	defer f.buildGates.Delete(gate)
	opts := r.Options
	opts.Images, opts.Jobs, opts.Network = images, f.drivers.own.Layers(), gate
	opts.Dir, opts.MaxBytes = string(f.paths), int64(images.MaxSize())
	opts.Setting = []any{planned.Template, t.Env, t.Mounts, r.Offline}
	if r.Admit != nil {
		opts.Admit = func(commands [][]string) error { return r.Admit(ctx, planned.Template, commands) }
	}
	opts.Boot = func(img *image.Image, offline bool) (dockerfile.Sandbox, error) {
		return f.bootStep(planned, img, offline)
	}
	return dockerfile.Build(ctx, opts)
}

// planBuild returns the record that the sandbox of each step has. With no template
// of its own a build gets the widest network that its caller could give any sandbox.
func (f *Fleet) planBuild(r BuildRequest) (record, error) {
	request := Request{Team: r.Team, Template: r.Template}
	if r.Template == "" && f.settings.Load().offers(r.Team, buildTemplate) {
		request.Template = buildTemplate
	}
	if r.Offline {
		request.Network = &config.Network{Mode: egress.None}
	} else if request.Template == "" {
		request.WidestNetwork = true
	}
	planned, err := f.plan(request, nil)
	planned.IdleStop, planned.traits = new(config.Duration(0)), traits{bare: true, hostname: "build", forgetsPlugins: true}
	return planned, err
}

// beginBuild waits for the build's turn. The context that it returns also ends when the server shuts down.
func (f *Fleet) beginBuild(ctx context.Context, t *team, report func(image.Progress)) (_ context.Context, end func(), err error) {
	f.mu.Lock()
	if f.closed {
		f.mu.Unlock()
		return nil, nil, errClosed
	}
	f.watchers.Add(1)
	f.mu.Unlock()
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(f.closing, func() { cancel(errClosed) })
	leave := func() {
		stop()
		cancel(nil)
		f.watchers.Done()
	}
	if len(t.builds) == maxBuilds {
		report(image.Progress{Status: "waiting for another build to end"})
	}
	select {
	case t.builds <- struct{}{}:
		return ctx, func() { <-t.builds; leave() }, nil
	case <-ctx.Done():
		defer leave()
		return nil, nil, context.Cause(ctx)
	}
}

// bootStep starts the sandbox of one RUN. It is in no list, and has no record on disk, so the next start clears away what a crash leaves.
func (f *Fleet) bootStep(planned record, img *image.Image, offline bool) (dockerfile.Sandbox, error) {
	m := &member{record: planned}
	m.ID, m.Image, m.ImageTeam, m.Rooted = stored.NewID(stored.SandboxPrefix+f.mark()), img.ID, planned.Team, true
	if offline {
		m.Network = &config.Network{Mode: egress.None}
	}
	stop := func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		f.stopLocked(m, causeStepEnded)
	}
	remove := func() {
		stop()
		f.discard(f.paths.sandbox(m.ID))
	}
	t, err := f.settings.Load().template(&m.record)
	m.mu.Lock()
	if err = errors.Join(err, os.Mkdir(f.paths.sandbox(m.ID), 0o700)); err == nil {
		err = f.startLocked(m)
	}
	r := m.run
	m.mu.Unlock()
	if err != nil {
		remove()
		return dockerfile.Sandbox{}, err
	}
	if r.gate != nil {
		f.buildGates.Store(r.gate, nil)
		r.gate.Recheck() // a reload may have come meanwhile
	}
	return dockerfile.Sandbox{
		Machine: r.Machine, Env: stepEnv(r.Sandbox, t), Files: f.paths.files(&m.record), Stop: stop,
		Remove: func() {
			f.buildGates.Delete(r.gate)
			remove()
		},
		Refused: func() []string { return refusalMessages(r.gate) },
	}, nil
}

// refusalMessages returns why a gate, which may be nil, has refused connections and lookups.
func refusalMessages(gate *egress.Gate) (messages []string) {
	if gate == nil {
		return nil
	}
	for _, refusal := range gate.Refusals() {
		messages = append(messages, refusal.Message)
	}
	return messages
}

// stepEnv returns the variables that a step has beside its Dockerfile's: the operator's, and those that
// its network needs. It leaves out those that describe a sandbox, which a step under Docker would not have.
func stepEnv(sb *sandbox.Sandbox, t config.Template) map[string]string {
	env := maps.Clone(sb.Env)
	if later := sb.LaterEnv.Load(); later != nil {
		maps.Copy(env, *later)
	}
	for _, name := range []string{"HOME", "USER", "LOGNAME", "SHELL", "LANG", "TERM", "TZ", "WORKSPACE", "SANDBOX_ID", "SANDBOX_BASE_URL"} {
		if _, ofTemplate := t.Env[name]; !ofTemplate {
			delete(env, name)
		}
	}
	return env
}
