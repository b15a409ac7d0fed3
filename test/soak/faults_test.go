package soak_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sandhost/sandhost/test/harness"
)

// An instance has too little memory for a request of poisonSize. That crashes
// the real plugins from outside, with whatever else they are in the middle of.
const (
	instanceMemory = "30 MiB"
	poisonSize     = 15 << 20
)

// plugin is a bundled one, installed from a folder so that it can be swapped.
type plugin struct {
	name, route, field string // where the poison goes
	version            int
	// begun and ended count the attempts to crash it.
	begun, ended atomic.Int64
}

type plugins struct {
	t   *testing.T
	dir string
	all []*plugin
}

func newPlugins(t *testing.T) *plugins {
	p := &plugins{t: t, dir: t.TempDir(), all: []*plugin{
		{name: "bash", route: "/v1/bash/exec", field: "command"},
		{name: "shell", route: "/v1/shell/exec", field: "command"},
		{name: "jupyter", route: "/v1/jupyter/execute", field: "code"},
		{name: "nodejs", route: "/v1/nodejs/execute", field: "code"},
		{name: "code", route: "/v1/code/execute", field: "code"},
		{name: "files", route: "/v1/file/write", field: "content"},
	}}
	for _, each := range p.all {
		p.install(each)
	}
	return p
}

func (p *plugins) named(name string) *plugin {
	for _, each := range p.all {
		if each.name == name {
			return each
		}
	}
	panic("no plugin " + name)
}

// install writes the next version, which differs in a custom section. The host
// drops debug sections, so the compiled code comes from its cache.
func (p *plugins) install(each *plugin) {
	each.version++
	for _, file := range []string{"plugin.wasm", "plugin.toml"} {
		content, err := os.ReadFile(filepath.Join(harness.BundledDir(each.name), file))
		if err != nil {
			p.t.Error(err)
		}
		if section := fmt.Sprintf("\x0b.debug_soak%d", each.version); file == "plugin.wasm" {
			content = fmt.Appendf(content, "\x00%c%s", len(section), section)
		}
		harness.WriteFile(p.t, filepath.Join(p.dir, each.name, file), string(content))
	}
}

func (p *plugins) config() string {
	config := "templates.light.isolation = \"virtual\"\n"
	for _, each := range p.all {
		config += fmt.Sprintf("plugins.%s = {path = %q, limits.memory = %q}\n", each.name, filepath.Join(p.dir, each.name), instanceMemory)
	}
	return config
}

// watch returns a function that tells whether one of the plugins may have crashed since now.
func (p *plugins) watch(names ...string) func() bool {
	ended := make([]int64, len(names))
	for i, name := range names {
		ended[i] = p.named(name).ended.Load()
	}
	return func() bool {
		for i, name := range names {
			if p.named(name).begun.Load() > ended[i] {
				return true
			}
		}
		return false
	}
}

// makeTrouble crashes and swaps plugins by turns. The bystander uses a plugin until
// it has crashed, so that the crash meets requests in every stage.
func (w *world) makeTrouble(ctx context.Context, random *rand.Rand, bystander *client) {
	bystander.forget()
	for turn := 0; !w.t.Failed(); turn++ {
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Duration(random.IntN(400)) * time.Millisecond):
		}
		if victim := w.plugins.all[random.IntN(len(w.plugins.all))]; turn%2 == 0 {
			var over atomic.Bool
			var crash sync.WaitGroup
			crash.Go(func() { w.crash(victim.name); over.Store(true) })
			for !over.Load() && !w.t.Failed() {
				bystander.do(bystander.choose(victim.name))
			}
			crash.Wait()
		} else {
			w.swap(victim)
		}
	}
}

// swap explains no error: clients must not notice it.
func (w *world) swap(victims ...*plugin) {
	for _, each := range victims {
		w.plugins.install(each)
		w.tally.add("swaps")
	}
	report, err := w.CLI(w.t, "reload")
	if err != nil || !strings.Contains(report, "replaced plugin") {
		w.t.Errorf("sandhost reload: %v: %s", err, report)
	}
}

func (w *world) crash(name string) {
	victim := w.plugins.named(name)
	poison := fmt.Sprintf(`{"language": "python", "file": "poison", %q: "%s"}`, victim.field, strings.Repeat(" ", poisonSize))
	victim.begun.Add(1)
	defer victim.ended.Add(1)
	w.Post(w.t, victim.route, poison).Fails(500, fmt.Sprintf("plugin %q crashed", name), "memory limit")
	w.tally.add("crashes")
}

// checkLog looks for trouble that no client saw.
func (w *world) checkLog() {
	crashes := 0
	for line := range strings.Lines(w.Log()) {
		switch {
		case strings.Contains(line, `msg="plugin crashed"`):
			crashes++
		case strings.Contains(line, "msg=request"), strings.Contains(line, "fatal error"), strings.Contains(line, "out of memory"):
		case strings.Contains(line, "level=ERROR"), strings.Contains(line, "panic"):
			w.t.Errorf("the server logged: %.500s", line)
		}
	}
	if crashes != w.tally.counts["crashes"] {
		w.t.Errorf("%d instances crashed, but %d were made to", crashes, w.tally.counts["crashes"])
	}
}
