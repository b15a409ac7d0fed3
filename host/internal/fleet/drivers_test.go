package fleet_test

import (
	"testing"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/fleet"
)

func TestALevelIsJudgedByWhatItCanDo(t *testing.T) {
	const toml = `
[templates.exclusive]
isolation = "exclusive"
[templates.host]
network.mode = "host"
[templates.emulated]
isolation = "emulated"
limits.cpu = 1.0`
	inWorld(t, toml, func(w *world) {
		w.refused(errOf(w.Create(w.t.Context(), fleet.Request{Template: "exclusive"})), abi.CodeConflict, `needs isolation "exclusive", and the server has "fake"`)
		w.refused(errOf(w.Create(w.t.Context(), fleet.Request{Template: "host"})), abi.CodeConflict, `need isolation "exclusive", and the sandbox has "fake"`)
		w.equal(len(w.driver.Machines()), 0)

		info := w.create(fleet.Request{Name: "a", Template: "emulated"})
		w.equal(info.Unenforced, "map[cpu:it cannot count]")
		w.refused(w.wake("a").CheckPorts(), abi.CodeUnsupported, "no ports")
		w.equal([]any{w.wake("a").Env["http_proxy"], w.machine("a").Spec.HTTP != nil}, []any{"", true})

		// A build without the level keeps the sandbox, and says why it cannot run.
		w.levels = w.levels[:1]
		w.restart("[templates.emulated]")
		_, _, err := w.Use("a", false)
		w.refused(err, abi.CodeConflict, `needs isolation "emulated"`)
		w.ok(w.Delete("a"))
	})
}

func TestASandboxOnTheHostsNetworkIsKnownAsOne(t *testing.T) {
	inWorld(t, "sandbox.isolation = 'exclusive'\ntemplates.host.network.mode = 'host'", func(w *world) {
		w.create(fleet.Request{})
		w.equal(w.OnHostNetwork() == nil, true)
		w.create(fleet.Request{Name: "a", Template: "host"})
		w.equal([]any{w.machine("a").Spec.Port, w.OnHostNetwork() == nil}, []any{0, false})
		w.ok(errOf(w.Stop("a")))
		w.equal(w.OnHostNetwork() == nil, true)
	})
}

func TestWhatAMachineIsBootedWith(t *testing.T) {
	const toml = "[templates.default]\nenv = { A = 'template', B = 'template' }\nlimits = { memory = '64 MiB', processes = 100 }"
	inWorld(t, toml, func(w *world) {
		info := w.create(fleet.Request{Name: "a", Workspace: "/app", Env: map[string]string{"B": "request"}, Limits: config.Resources{Processes: new(50)}})
		spec, env := w.machine("a").Spec, w.wake("a").Env
		w.equal([]any{spec.Hostname, spec.Workspace, spec.Shared, spec.Limits.Memory, spec.Limits.Processes}, []any{info.ID, "/app", "", 64 << 20, 50})
		w.equal([]string{env["A"], env["B"], env["LANG"], env["PASSWORD"], env["https_proxy"]}, []string{"template", "request", "de", "", "http://127.0.0.1:8080"})
		w.refused(errOf(w.Create(w.t.Context(), fleet.Request{Limits: config.Resources{Processes: new(101)}})), abi.CodeDenied, "max_limits.processes")

		// A reload holds from the next start.
		w.Configure(w.load("templates.default.limits.memory = '32 MiB'"))
		w.equal(w.machine("a").Spec.Limits.Memory, 64<<20)
		w.ok(errOf(w.Stop("a")))
		w.equal(w.machine("a").Spec.Limits.Memory, 32<<20)
	})
}
