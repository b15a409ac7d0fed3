package conformance

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/guest"
	"github.com/sandhost/sandhost/host/internal/manifest"
)

const (
	route = `
[[routes]]
method = "POST"
path = "/v1/guest"
handler = "run"
input.required = ["code"]
`
	language = "[[languages]]\nname = 'guest'\nhandler = 'run'\n"
	tool     = "[[tools]]\nname = 'guest'\ndescription = 'Runs.'\nhandler = 'rnu'\n"
)

func buildGuest(t *testing.T) *guest.Module {
	t.Helper()
	path := filepath.Join(t.TempDir(), "guest.wasm")
	build := exec.Command("go", "build", "-buildmode=c-shared", "-trimpath", "-buildvcs=false", "-o", path, "./testdata/guest")
	build.Env = append(os.Environ(), "GOOS=wasip1", "GOARCH=wasm")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("building the guest: %v\n%s", err, output)
	}
	wasm, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	module, err := guest.Compile(wasm, "", func() {})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(module.Close)
	return module
}

func TestEachFlawIsFound(t *testing.T) {
	module := buildGuest(t)
	handler := func(k *kit) error { return k.checkHandler(k.jobs[0]) }
	frames := func(k *kit) error { _ = handler(k); return k.badFrame }
	slowness := func(k *kit) error {
		k.opts.Limits.Time = config.Duration(2 * time.Second)
		_ = k.withRun(script{}, func(r *run) error { _, err := r.complete(k.jobs[0], 0); return err })
		return k.checkTime()
	}
	start := func(k *kit) error { return k.withRun(script{}, func(*run) error { return nil }) }
	prepare := func(t *testing.T, flaw, serves string) (*kit, *manifest.Manifest) {
		k := newKit(Options{})
		m, ok := k.readManifest(fmt.Appendf(nil, "name = 'guest'\nabi = 1\nconfig.flaw = { type = 'string', default = %q }\n%s", flaw, serves))
		if k.module = module; !ok {
			t.Fatal(k.report)
		}
		return k, m
	}

	t.Run("none", func(t *testing.T) {
		k, m := prepare(t, "", route+language)
		if k.checkAll(m); len(k.report) != 14 || len(k.report.Failures()) > 0 {
			t.Errorf("want 14 checks that pass, got %q", k.report)
		}
	})
	t.Run("several", func(t *testing.T) {
		k, m := prepare(t, "calls-in-init", "on_load = 'absent'\n"+strings.Replace(route, `input.required`, "input.properties.code.pattern = '^a$'\ninput.required", 1))
		k.checkAll(m)
		for _, want := range []string{`skip  runs handler "run" (POST /v1/guest): cannot make up an input`, `FAIL  runs handler "absent" (on_load)`, "FAIL  makes no call during init"} {
			if !strings.Contains(fmt.Sprint(k.report), want) || len(k.report.Failures()) != 2 {
				t.Errorf("want two failures, and %q in %v", want, k.report)
			}
		}
	})
	for _, c := range []struct {
		flaw, serves string
		check        func(*kit) error
		want         string
	}{
		{"fails-init", route, start, "crashed on the init event (sandhost_event returned 3)"},
		{"calls-in-init", route, func(k *kit) error { _ = start(k); return k.initCall }, `it called "sandbox.info"`},
		{"answers-events", route, (*kit).checkUnknownEvent, "made a call on an event of an unknown type"},
		{"trusts-results", route, (*kit).checkStrayResult, "crashed on a result for a task that it does not have (panic: "},
		{"strict", route, (*kit).checkUnknownFields, "with unknown fields in its events and results, it crashed"},
		{"takes-any-handler", route, (*kit).checkUnknownHandler, "replied with status 200"},
		{"misnamed", strings.Replace(route, `"run"`, `"rnu"`, 1), handler, `treats "rnu" as it does an unknown handler, but POST /v1/guest names it`},
		{"misnamed-tool", tool, handler, "but tool guest names it"},
		{"subscribes-to-nothing", route, handler, `treats "later" as it does an unknown handler, but a subscription names it`},
		{"drops-errors", route, handler, `when each operation fails at once, handler "run" ended without a reply`},
		{"assumes-immediate", route, handler, `is pending and then fails, handler "run" stopped with nothing pending`},
		{"never-ends", route, handler, "must end with task.done"},
		{"retries", route, handler, `still calling ("sandbox.info") after 1000 calls`},
		{"replies-twice", route, handler, "replied twice"},
		{"replies-text", route, handler, "needs a Content-Type header"},
		{"replies-bare", language, handler, "an envelope whose data.status is"},
		{"shares-state", route, (*kit).checkInterleaving, "another task's input"},
		{"sends-garbage", route, frames, `sent "not JSON"`},
		{"calls-unknown-op", route, frames, `"proc.spwan", which is no operation`},
		{"calls-after-done", route, frames, "which is not running"},
		{"misspells", route, frames, `unknown field "runtim"`},
		{"loses-mark", route, frames, `the mark "m" must be in the payload`},
		{"leaks", route, (*kit).checkMemory, "reached its memory limit"},
		{"dawdles", route, slowness, "is stopped at 2s"},
		{"spins", route, slowness, "is stopped at 2s"},
	} {
		t.Run(c.flaw, func(t *testing.T) {
			k, m := prepare(t, c.flaw, c.serves)
			k.jobs = jobsOf(m)
			if err := c.check(k); err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v\nwant %s", err, c.want)
			}
		})
	}
}

func TestWhatCannotLoadNamesWhatIsWanted(t *testing.T) {
	const (
		empty = "\x00asm\x01\x00\x00\x00"
		// A type (i64) -> i64, and the import with that type.
		imports = empty + "\x01\x06\x01\x60\x01\x7e\x01\x7e" + "\x02\x22\x01\x10extism:host/user\x0dsandhost_call\x00\x00"
	)
	for _, c := range []struct {
		wasm     string
		manifest []byte
		want     string
	}{
		{"text", nil, "not a WebAssembly module"},
		{empty, nil, `does not import "sandhost_call" from "extism:host/user"`},
		{imports, nil, `does not export "sandhost_event"`},
		{imports, []byte("name = 'p'\nabi = 99"), "needs ABI 99"},
	} {
		failures := Run([]byte(c.wasm), c.manifest, Options{}).Failures()
		if len(failures) != 1 || !strings.Contains(failures[0].String(), c.want) {
			t.Errorf("got %v\nwant %s", failures, c.want)
		}
	}
}

func TestInputsFitTheirSchemas(t *testing.T) {
	m, err := manifest.Parse("plugin.toml", []byte(`
name = "p"
abi = 1
[[routes]]
method = "POST"
path = "/v1/p/{id}"
handler = "h"
input.required = ["short", "long", "choice", "count", "list", "nested", "either", "shaped"]
[routes.input.properties]
id = { type = "integer" }
optional = { type = "string" }
short = { type = "string", maxLength = 2 }
long = { type = ["string", "null"], minLength = 6 }
choice = { enum = ["a", "b"] }
count = { type = "integer", exclusiveMinimum = 4 }
list = { type = "array", minItems = 2, items = { type = "boolean" } }
nested = { required = ["n"], properties = { n = { type = "number", maximum = 0.5 }, any = true } }
either = { anyOf = [{ const = 3 }, { type = "string" }] }
shaped = { type = "string", pattern = "^v[0-9]$", examples = ["v1"] }
`))
	if err != nil {
		t.Fatal(err)
	}
	const want = `{"choice":"a","count":5,"either":3,"id":1,"list":[false,false],"long":"textxx","nested":{"n":0.5},"shaped":"v1","short":"te"}` + "\n"
	if got, err := routeInput(m.Routes[0], "text"); string(got) != want {
		t.Errorf("got %s, %v\nwant %s", got, err, want)
	}
}
