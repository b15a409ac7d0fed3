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
// is JSON text, a value to encode, or a [Streamed].
func (h *Host) OnCall(plugin, handler string, answer func(input []byte) (status int, body any)) {
	h.callees[abi.CallArgs{Plugin: plugin, Handler: handler}] = answer
}

// Streamed is a streamed body for [Host.OnCall]. Its pieces come a millisecond apart.
type Streamed []string

func sandboxInfo(c *call, _ abi.None) (abi.SandboxDetail, error) {
	return abi.SandboxDetail{ID: c.host.info.ID, Isolation: c.host.info.Isolation, Workspace: c.host.info.Workspace, Home: Home}, nil
}

// resolveRuntime finds the added runtime that args names, and checks the grant
// to spawn it. If the test added none, it returns just a name and a family.
func (h *Host) resolveRuntime(args abi.RuntimeArgs) (runtime abi.Runtime, added bool, _ error) {
	families := []string{abi.FamilyBash, abi.FamilyPython, abi.FamilyNode, abi.FamilyKernel, abi.FamilyCustom}
	named := func(r abi.Runtime) bool { return r.Name == args.Runtime && cmp.Or(args.Family, r.Family) == r.Family }
	ofFamily := func(r abi.Runtime) bool {
		return r.Family == args.Family && args.Runtime == "" || r.Family == args.Runtime && args.Family == ""
	}
	isDefault := func(r abi.Runtime) bool { return r.Default && ofFamily(r) }
	runtime = abi.Runtime{Name: args.Runtime, Family: args.Family}
	if args.Family == "" && slices.Contains(families, args.Runtime) {
		runtime.Family = args.Runtime
	}
	for _, matches := range []func(abi.Runtime) bool{named, isDefault, ofFamily} {
		if i := slices.IndexFunc(h.runtimes, matches); i >= 0 {
			runtime, added = h.runtimes[i], true
			break
		}
	}
	err := h.manifest.Grants.CheckSpawn(h.manifest.Name, runtime.Family, runtime.Name)
	if err == nil && runtime.Problem != "" {
		err = abi.Errorf(abi.CodeUnavailable, "%s", runtime.Problem)
	}
	return runtime, added, err
}

func runtimeFind(c *call, args abi.RuntimeArgs) (abi.Runtime, error) {
	runtime, added, err := c.host.resolveRuntime(args)
	if err == nil && !added {
		err = abi.Errorf(abi.CodeUnavailable, "%s is not installed; a test adds it with AddRuntime", cmp.Or(args.Runtime, args.Family))
	}
	return runtime, err
}

func runtimeList(c *call, args abi.RuntimeArgs) (abi.Runtimes, error) {
	m, out := &c.host.manifest, abi.Runtimes{Runtimes: []abi.Runtime{}}
	for _, r := range c.host.runtimes {
		if r.Family == args.Family && m.Grants.CheckSpawn(m.Name, r.Family, r.Name) == nil {
			out.Runtimes = append(out.Runtimes, r)
		}
	}
	return out, nil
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
	return abi.Languages{Languages: append([]abi.Language{}, c.host.languages...)}, nil
}

func pluginCall(c *call, args abi.CallArgs) (abi.CallReply, error) {
	if err := c.host.manifest.Grants.CheckCall(c.host.manifest.Name, args.Plugin); err != nil {
		return abi.CallReply{}, err
	}
	answer := c.host.callees[abi.CallArgs{Plugin: args.Plugin, Handler: args.Handler}]
	if answer == nil {
		return abi.CallReply{}, abi.Errorf(abi.CodeNotFound, "there is no plugin %q with the handler %q; a test adds it with OnCall", args.Plugin, args.Handler)
	}
	status, body := answer(c.payload)
	pieces, streamed := body.(Streamed)
	if !streamed {
		return abi.CallReply{Status: status, Body: c.logOf(c.host.encode(body))}, nil
	} else if !args.Stream {
		return abi.CallReply{}, abi.Errorf(abi.CodeUnsupported, "this call takes only a whole reply")
	}
	h, l := c.host, c.host.newLog(c.node)
	l.closed = len(pieces) == 0
	for i, piece := range pieces {
		h.at(h.now+int64(i)+1, func() bool { return true }, func() {
			l.write([]byte(piece), h.now)
			l.closed = i == len(pieces)-1
		})
	}
	return abi.CallReply{Status: status, Body: l.describe(), Streamed: true}, nil
}
