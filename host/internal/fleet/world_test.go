package fleet_test

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/fleet"
	"github.com/sandhost/sandhost/host/internal/mask"
	"github.com/sandhost/sandhost/host/internal/sandbox"
	"github.com/sandhost/sandhost/host/internal/share"
	"github.com/sandhost/sandhost/host/internal/snapshot"
	"github.com/sandhost/sandhost/host/internal/stored"
	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/runtimes/catalog"
	"github.com/sandhost/sandhost/runtimes/drivertest"
	"github.com/sandhost/sandhost/workspace"
)

// world is a fleet on fake drivers, and its tenant. Time in it is that of testing/synctest.
type world struct {
	*fleet.Fleet
	t      *testing.T
	dir    string
	driver *drivertest.Fake
	levels runtimes.Levels

	working, hooked, diskFull atomic.Bool
	mu                        sync.Mutex
	events                    []string // what the tenant was told, such as "hooks"
}

// inWorld runs a test on a fleet with a sandbox.toml. Its levels are "fake" and some variations of that.
func inWorld(t *testing.T, toml string, test func(w *world)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		w := &world{t: t, dir: t.TempDir(), driver: new(drivertest.Fake)}
		variant := func(name string, change func(*runtimes.Level)) runtimes.Level {
			level := w.driver.Level()
			level.Name = name
			change(&level)
			return level
		}
		w.levels = runtimes.Levels{
			w.driver.Level(),
			variant("exclusive", func(l *runtimes.Level) { l.ServerOnly, l.Images, l.HostNetwork = true, true, true }),
			variant("narrow", func(l *runtimes.Level) { l.SystemPaths = func() []string { return []string{"/data"} } }),
			variant("emulated", func(l *runtimes.Level) { l.Emulated, l.Unenforced = true, map[string]string{"cpu": "it cannot count"} }),
		}
		lasting := (&drivertest.Fake{Memory: true}).Level()
		lasting.Name, lasting.Default = "lasting", false
		w.levels = append(w.levels, lasting)
		w.open(toml)
		defer func() { w.Close() }()
		test(w)
	})
}

func (w *world) load(toml string) (*config.Config, *catalog.Catalog) {
	w.t.Helper()
	file := filepath.Join(w.dir, "sandbox.toml")
	w.ok(os.WriteFile(file, []byte(toml), 0o600))
	cfg, err := config.Load(w.levels, config.Flags{File: file, DataDir: w.path()}, []string{"HOME=" + w.dir, "LANG=de", "PASSWORD=secret"})
	w.ok(err)
	return cfg, catalog.New(catalog.Options{})
}

func (w *world) tryOpen(toml string) (*fleet.Fleet, error) {
	cfg, interpreters := w.load(toml)
	return fleet.Open(cfg, interpreters, fleet.Options{Log: slog.New(slog.DiscardHandler), Dir: w.path(), Port: 8080, Processes: share.New(100)})
}

func (w *world) open(toml string) {
	w.t.Helper()
	f, err := w.tryOpen(toml)
	w.ok(err)
	w.Fleet = f
	f.Start(tenant{w}, nil)
}

func (w *world) restart(toml string) {
	w.Close()
	w.open(toml)
}

// path returns a path in the data directory.
func (w *world) path(below ...string) string {
	return filepath.Join(append([]string{w.dir, "data"}, below...)...)
}

// folders counts those of a kind, "sandboxes" or "snapshots", on disk.
func (w *world) folders(kind string) int {
	ids, err := stored.IDs(w.path(kind))
	w.ok(err)
	return len(ids)
}

func (w *world) ok(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) equal(got, want any) {
	w.t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		w.t.Errorf("got %v, want %v", got, want)
	}
}

// refused checks an error's code, and a part of its text.
func (w *world) refused(err error, code abi.Code, text string) {
	w.t.Helper()
	if err == nil || abi.CodeOf(err) != code || !strings.Contains(err.Error(), text) {
		w.t.Errorf("got %v (%q), want %q with %q", err, abi.CodeOf(err), code, text)
	}
}

// errOf drops a result.
func errOf[T any](_ T, err error) error { return err }

func (w *world) create(r fleet.Request) fleet.Info {
	w.t.Helper()
	info, err := w.Create(w.t.Context(), r)
	w.ok(err)
	return info
}

func (w *world) snapshot(of, name string) snapshot.Info {
	w.t.Helper()
	info, err := w.Snapshot(w.t.Context(), of, snapshot.Request{Name: name})
	w.ok(err)
	return info
}

// status is "running", "stopped" or "gone".
func (w *world) status(name string) string {
	synctest.Wait()
	info, _ := w.Get(name)
	return cmp.Or(info.Status, "gone")
}

// wake uses a sandbox for a moment.
func (w *world) wake(name string) *sandbox.Sandbox {
	w.t.Helper()
	sb, release, err := w.Use(name, false)
	w.ok(err)
	release()
	return sb
}

func (w *world) machine(name string) *drivertest.FakeMachine {
	return w.wake(name).Machine.(*drivertest.FakeMachine)
}

func (w *world) write(name, file, text string) {
	w.t.Helper()
	sb := w.wake(name)
	w.ok(workspace.WriteFiles(sb.FS, map[string]string{sb.Abs(file): text}))
}

// read returns a file of a sandbox, or "missing".
func (w *world) read(name, file string) string {
	w.t.Helper()
	text, err := w.wake(name).Run(w.t.Context(), []string{"cat", file}, "")
	if err != nil {
		return "missing"
	}
	return string(text)
}

// told returns what the tenant has been told since the last call.
func (w *world) told() []string {
	synctest.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	events := w.events
	w.events = nil
	return events
}

// tenant implements [fleet.Tenant].
type tenant struct{ *world }

func (t tenant) note(event string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.events = append(t.events, event)
}

func (t tenant) Serve(*sandbox.Sandbox, []net.Listener, http.Handler) func() {
	t.note("serve")
	return func() { t.note("unserve") }
}

func (t tenant) Stopping(*sandbox.Sandbox)     { t.note("hooks") }
func (t tenant) End(*sandbox.Sandbox)          { t.note("end") }
func (tenant) Forget(string)                   {}
func (t tenant) Working(*sandbox.Sandbox) bool { return t.working.Load() }

func duration(d time.Duration) *config.Duration { return new(config.Duration(d)) }

func (tenant) Masks(*sandbox.Sandbox) *mask.Set { return nil }

func (t tenant) HasHooks(*sandbox.Sandbox) bool { return t.hooked.Load() }

func (t tenant) Save(ctx context.Context, sb *sandbox.Sandbox, _ string) (fleet.Saved, error) {
	if t.diskFull.Load() {
		return nil, syscall.ENOSPC
	}
	release, err := sb.Machine.(runtimes.Checkpointer).Hold(ctx)
	return heldMachine(release), err
}

func (tenant) CheckSaved(string) error { return nil }

func (t tenant) Restore(_ *sandbox.Sandbox, _ string, isCopy bool) error {
	t.note(fmt.Sprint("restore copy=", isCopy))
	return nil
}

// heldMachine implements [fleet.Saved].
type heldMachine func()

func (release heldMachine) Resume() { release() }
func (release heldMachine) End()    { release() }
