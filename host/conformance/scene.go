package conformance

import (
	"fmt"
	"strings"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk/pdktest"
)

// otherPlugin serves the languages that a module under test looks up.
const otherPlugin = "other"

// newFake returns a fake host on which every runtime is installed, and every
// process ends at once without a word.
func (r *run) newFake() *pdktest.Host {
	module := pdktest.Module{Settings: r.kit.settings, Deliver: r.enqueue, Refuse: r.refuse}
	var granted []string
	if m := r.kit.manifest; m != nil {
		module.Name, module.Grants, granted = m.Name, &m.Grants, m.Grants.Spawn
	}
	fake := pdktest.Connect(reporter{r}, module)
	fake.OnSpawn(func(pdktest.Command) pdktest.Outcome { return pdktest.Outcome{} })
	fake.OnCall(otherPlugin, "execute", func([]byte) (int, any) { return 200, `{"success":true,"data":{"status":"ok"}}` })
	for _, grant := range append([]string{abi.FamilyBash, abi.FamilyPython, abi.FamilyNode, abi.FamilyKernel, abi.FamilyCustom}, granted...) {
		family, name, hasBoth := strings.Cut(grant, ":")
		if !hasBoth {
			name = family
		}
		fake.AddRuntime(abi.Runtime{Name: name, Family: family, Version: "1.0.0", Default: true, Command: []string{"/bin/" + name}, Language: name})
	}
	return fake
}

// furnish gives a task's made-up input something to name: a file, a language and a sandbox.
func (r *run) furnish(tag string) {
	if !r.failing {
		r.fake.WriteFile(tag, "text\n")
		r.fake.AddLanguage(abi.Language{Name: tag, Plugin: otherPlugin, Handler: "execute"})
		r.fake.AddSandbox(abi.NewSandbox{Name: tag})
	}
}

// reporter stands in for a unit test. What would fail one is a frame that breaks the ABI.
type reporter struct{ *run }

func (reporter) Helper()             {}
func (reporter) Cleanup(func())      {}
func (reporter) Logf(string, ...any) {}

func (r reporter) Errorf(format string, args ...any) {
	if r.fault == nil { // or else the check in progress reports the cause
		keepFirst(&r.kit.badFrame, "%s", strings.TrimPrefix(fmt.Sprintf(format, args...), "pdktest: "))
	}
}

// Fatalf is for a scene that cannot be set, as when the guest has taken a name. The task then finds less.
func (reporter) Fatalf(string, ...any) {}
