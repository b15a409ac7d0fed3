package pdktest

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/abi"
)

// AddRuntime lets the plugin find and list a runtime. Spawning needs none.
func (h *Host) AddRuntime(runtime abi.Runtime) { h.runtimes = append(h.runtimes, runtime) }

// AddLanguage lets the plugin find and list a language.
func (h *Host) AddLanguage(language abi.Language) {
	h.languages = append(h.languages, language)
	slices.SortStableFunc(h.languages, func(a, b abi.Language) int { return strings.Compare(a.Name, b.Name) })
}

// OnCall stands in for another plugin's handler. The body that answer returns
// is JSON text, or a value to encode.
func (h *Host) OnCall(plugin, handler string, answer func(input []byte) (status int, body any)) {
	h.callees[abi.CallArgs{Plugin: plugin, Handler: handler}] = answer
}

func sandboxInfo(*call, abi.None) (abi.SandboxDetail, error) {
	return abi.SandboxDetail{ID: "default", Isolation: "none", Workspace: Workspace, Home: Home}, nil
}

func runtimeFind(c *call, args abi.RuntimeArgs) (abi.Runtime, error) {
	named := func(r abi.Runtime) bool { return r.Name == args.Runtime && cmp.Or(args.Family, r.Family) == r.Family }
	ofFamily := func(r abi.Runtime) bool {
		return r.Family == args.Family && args.Runtime == "" || r.Family == args.Runtime && args.Family == ""
	}
	isDefault := func(r abi.Runtime) bool { return r.Default && ofFamily(r) }
	for _, matches := range []func(abi.Runtime) bool{named, isDefault, ofFamily} {
		if i := slices.IndexFunc(c.host.runtimes, matches); i >= 0 {
			if problem := c.host.runtimes[i].Problem; problem != "" {
				return abi.Runtime{}, abi.Errorf(abi.CodeUnavailable, "%s", problem)
			}
			return c.host.runtimes[i], nil
		}
	}
	return abi.Runtime{}, abi.Errorf(abi.CodeUnavailable, "%s is not installed; a test adds it with AddRuntime", cmp.Or(args.Runtime, args.Family))
}

func runtimeList(c *call, args abi.RuntimeArgs) (abi.Runtimes, error) {
	return abi.Runtimes{Runtimes: slices.DeleteFunc(slices.Clone(c.host.runtimes), func(r abi.Runtime) bool { return r.Family != args.Family })}, nil
}

func languageFind(c *call, args abi.LanguageArgs) (abi.Language, error) {
	wanted := func(name string) bool { return strings.EqualFold(name, strings.TrimSpace(args.Name)) }
	var names []string
	for _, l := range c.host.languages {
		if wanted(l.Name) || slices.ContainsFunc(l.Aliases, wanted) {
			l.Version, l.Problem = "", "" // only a list has them
			return l, nil
		}
		names = append(names, l.Name)
	}
	return abi.Language{}, abi.Errorf(abi.CodeNotFound, "no executor serves %q; the languages are: %s", args.Name, cmp.Or(strings.Join(names, ", "), "none"))
}

func languageList(c *call, _ abi.None) (abi.Languages, error) {
	return abi.Languages{Languages: c.host.languages}, nil
}

func pluginCall(c *call, args abi.CallArgs) (abi.CallReply, error) {
	answer := c.host.callees[args]
	if answer == nil {
		return abi.CallReply{}, abi.Errorf(abi.CodeNotFound, "there is no plugin %q with the handler %q; a test adds it with OnCall", args.Plugin, args.Handler)
	}
	status, body := answer(c.payload)
	l := c.host.newLog(c.node)
	l.data, l.closed = c.host.encode(body), true
	return abi.CallReply{Status: status, Body: l.describe()}, nil
}
