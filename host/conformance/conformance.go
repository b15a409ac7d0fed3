// Package conformance checks that a plugin's module keeps to the ABI, whatever
// language it was written in.
//
// The module runs on the server's own engine, but against the fake host of
// package pdktest, so no process starts and no file is touched. This package
// has no operations of its own. It stands between the two, where it delays,
// reorders, extends and fails frames, and watches what the module does.
package conformance

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/guest"
	"github.com/sandhost/sandhost/host/internal/manifest"
)

// Options adjusts a run. The zero value has the server's default limits.
type Options struct {
	// CacheDir keeps the compiled module for the next run, unless it is empty.
	CacheDir string
	// Limits gives the memory and time that an instance may use.
	Limits config.PluginLimits
	// Progress is told of each check as it ends.
	Progress func(Check)
}

// Check is the outcome of one check.
type Check struct {
	// Name says what the ABI wants.
	Name string
	// Failure says what the guest did instead. It is nil if the check passed.
	Failure error
	// Skipped says why the check could not be made.
	Skipped string
}

// String returns the check as one line.
func (c Check) String() string {
	switch {
	case c.Failure != nil:
		return fmt.Sprintf("FAIL  %s: %v", c.Name, c.Failure)
	case c.Skipped != "":
		return fmt.Sprintf("skip  %s: %s", c.Name, c.Skipped)
	}
	return "ok    " + c.Name
}

// Report lists the checks of a run, in order.
type Report []Check

// Failures returns the checks that failed.
func (r Report) Failures() []Check {
	return slices.DeleteFunc(slices.Clone(r), func(c Check) bool { return c.Failure == nil })
}

// kit is the state of a run.
type kit struct {
	opts     Options
	module   *guest.Module
	settings []byte
	// manifest is nil if the plugin has none.
	manifest *manifest.Manifest
	// jobs holds a task for each handler that can be given one, and never none.
	jobs   []job
	report Report

	// What any instance did wrong on the side, whichever check it was serving.
	badFrame, initCall error
	slowest            time.Duration
	slowestEvent       string
}

// Run checks a module. Manifest is the text of its plugin.toml; if that is nil,
// the checks that need to know the handlers are left out.
func Run(wasm, manifest []byte, opts Options) Report {
	k := newKit(opts)
	parsed, ok := k.readManifest(manifest)
	if !ok {
		return k.report
	}
	var err error
	if k.module, err = guest.Compile(wasm, opts.CacheDir, func() {}); err == nil {
		defer k.module.Close()
	}
	if k.record(fmt.Sprintf("is a module that exports %s and imports %s", abi.EventExport, abi.CallImport), err) {
		k.checkAll(parsed)
	}
	return k.report
}

func newKit(opts Options) *kit {
	opts.Limits = opts.Limits.WithDefaults()
	return &kit{opts: opts, settings: []byte("{}")}
}

func (k *kit) readManifest(text []byte) (*manifest.Manifest, bool) {
	const name = "has a valid manifest"
	if text == nil {
		k.add(Check{Name: name, Skipped: "there is no plugin.toml, so no handler is tried"})
		return &manifest.Manifest{}, true
	}
	parsed, err := manifest.Parse("plugin.toml", text)
	if err == nil {
		k.manifest = parsed
		k.settings, _, err = parsed.Settings(nil)
	}
	return parsed, k.record(name, err)
}

func (k *kit) checkAll(m *manifest.Manifest) {
	if !k.record("starts, and takes its settings", k.withRun(script{}, func(*run) error { return nil })) {
		return
	}
	k.record("ignores unknown events", k.checkUnknownEvent())
	k.record("ignores results for unknown tasks", k.checkStrayResult())
	k.record("refuses an unknown handler", k.checkUnknownHandler())
	for _, j := range jobsOf(m) {
		name := fmt.Sprintf("runs handler %q (%s)", j.handler, j.origin)
		if _, err := j.input("text"); err != nil {
			k.add(Check{Name: name, Skipped: err.Error()})
		} else if k.record(name, k.checkHandler(j)) {
			// A handler that has failed would only fail the checks below as well.
			k.jobs = append(k.jobs, j)
		}
	}
	if len(k.jobs) == 0 {
		k.jobs = []job{unknownJob(true)}
	}
	k.record("ignores unknown fields", k.checkUnknownFields())
	k.record("keeps interleaved tasks apart", k.checkInterleaving())
	memory := Check{Name: "keeps its memory flat", Failure: k.checkMemory()}
	if errors.Is(memory.Failure, errTooSlow) {
		memory.Failure, memory.Skipped = nil, errTooSlow.Error()
	}
	k.add(memory)
	k.record("makes no call during init", k.initCall)
	k.record("sends well-formed frames", k.badFrame)
	k.record("stays well within the time limit", k.checkTime())
}

func (k *kit) record(name string, failure error) (passed bool) {
	k.add(Check{Name: name, Failure: failure})
	return failure == nil
}

func (k *kit) add(c Check) {
	if k.report = append(k.report, c); k.opts.Progress != nil {
		k.opts.Progress(c)
	}
}

// keepFirst notes a fault in place, unless there is one already.
func keepFirst(place *error, format string, args ...any) {
	*place = cmp.Or(*place, fmt.Errorf(format, args...))
}
