package ops

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/broker"
	"github.com/sandhost/sandhost/runtimes/catalog"
)

var families = []string{abi.FamilyBash, abi.FamilyPython, abi.FamilyNode, abi.FamilyKernel, abi.FamilyCustom}

func checkFamily(family string) error {
	if !slices.Contains(families, family) {
		return abi.Errorf(abi.CodeInvalid, "%.64q is not a family of runtimes; they are %s", family, strings.Join(families, ", "))
	}
	return nil
}

// findRuntime resolves args as [abi.RuntimeArgs] describes.
func findRuntime(runtimes catalog.Finder, args abi.RuntimeArgs) (catalog.Runtime, error) {
	ctx := context.Background() // the catalog bounds its own probes, and others share them
	if args.Family == "" {
		configured := slices.ContainsFunc(runtimes.List(ctx, catalog.Custom), func(r catalog.Runtime) bool { return r.Name == args.Runtime })
		switch {
		case configured:
			args.Family = abi.FamilyCustom
		case slices.Contains(families, args.Runtime):
			args = abi.RuntimeArgs{Family: args.Runtime}
		case args.Runtime == "" || strings.Contains(args.Runtime, "/"):
			return catalog.Runtime{}, abi.Errorf(abi.CodeInvalid, "name a family, a runtime or a program, not %.64q", args.Runtime)
		default:
			program := runtimes.LookPath(args.Runtime)
			if program == "" {
				return catalog.Runtime{}, abi.Errorf(abi.CodeUnavailable, "%s is not on the sandbox's PATH; install it, or add [runtimes.%[1]s] to sandbox.toml", args.Runtime)
			}
			return catalog.Runtime{Name: args.Runtime, Command: []string{program}}, nil
		}
	}
	if err := checkFamily(args.Family); err != nil {
		return catalog.Runtime{}, err
	}
	runtime, err := runtimes.Find(ctx, catalog.Family(args.Family), args.Runtime)
	if err != nil {
		return runtime, abi.Errorf(abi.CodeUnavailable, "%v", err)
	}
	return runtime, nil
}

// runtimesOf returns the set's runtimes as the call's sandbox has them.
func runtimesOf(c *broker.Call, set *broker.Set) catalog.Finder {
	return c.Scope.Sandbox.Runtimes(set.Catalog)
}

// grantedRuntime finds a runtime that the task's plugin may spawn.
func grantedRuntime(c *broker.Call, runtimes catalog.Finder, args abi.RuntimeArgs) (catalog.Runtime, error) {
	runtime, err := findRuntime(runtimes, args)
	if err != nil {
		return runtime, cmp.Or(maySpawn(c.Plugin, args.Family, args.Runtime), err)
	}
	if runtime.Templated {
		runtime = runtime.Expand(c.Scope.Sandbox.Environ(map[string]string{"PATH": runtimes.Path()}))
	}
	return runtime, cmp.Or(maySpawn(c.Plugin, string(runtime.Family), runtime.Name), checkChosen(c, runtime))
}

// checkChosen refuses a runtime that the sandbox's template leaves out.
func checkChosen(c *broker.Call, r catalog.Runtime) error {
	chosen := c.Broker.Choice(c.Scope.Sandbox)
	if chosen.HasRuntime(string(r.Family), r.Name, r.Language) || broker.ChoosesFamily(chosen, r.StandsFor) {
		return nil
	}
	return abi.Errorf(abi.CodeDenied, "the runtime %q is not among those that sandbox.toml chooses for this sandbox, which are %q", r.Name, chosen.Runtimes)
}

func describeRuntime(r catalog.Runtime) abi.Runtime {
	return abi.Runtime{
		Name: r.Name, Family: string(r.Family), Version: r.Version, Description: r.Description, Default: r.Default,
		Command: r.Command, Compiles: len(r.Compile) > 0, Language: r.Language, Extension: r.Extension,
		REPL: r.REPL, InterruptMode: r.InterruptMode, Problem: r.Problem,
	}
}

// withSet runs use later, on the set that is then in force.
func withSet[Out any](c *broker.Call, use func(*broker.Set) (Out, error)) (Out, error) {
	return broker.Later(c, func() (Out, error) {
		set := c.Broker.Current()
		defer set.Release()
		return use(set)
	})
}

func runtimeFind(c *broker.Call, args abi.RuntimeArgs) (abi.Runtime, error) {
	return withSet(c, func(set *broker.Set) (abi.Runtime, error) {
		runtime, err := grantedRuntime(c, runtimesOf(c, set), args)
		return describeRuntime(runtime), err
	})
}

func runtimeList(c *broker.Call, args abi.RuntimeArgs) (abi.Runtimes, error) {
	if err := checkFamily(args.Family); err != nil {
		return abi.Runtimes{}, err
	}
	return withSet(c, func(set *broker.Set) (abi.Runtimes, error) {
		out := abi.Runtimes{Runtimes: []abi.Runtime{}}
		for _, r := range runtimesOf(c, set).List(context.Background(), catalog.Family(args.Family)) {
			if maySpawn(c.Plugin, args.Family, r.Name) == nil && checkChosen(c, r) == nil {
				out.Runtimes = append(out.Runtimes, describeRuntime(r))
			}
		}
		return out, nil
	})
}

func languageFind(c *broker.Call, args abi.LanguageArgs) (abi.Language, error) {
	return withSet(c, func(set *broker.Set) (abi.Language, error) {
		if language, ok := set.Language(c.Scope.Sandbox, strings.TrimSpace(args.Name)); ok {
			return language, nil
		}
		var names []string
		for _, l := range set.Languages(c.Scope.Sandbox) {
			names = append(names, l.Name)
		}
		return abi.Language{}, abi.Errorf(abi.CodeNotFound, "no executor serves %.64q; the languages are: %s", args.Name, cmp.Or(strings.Join(names, ", "), "none"))
	})
}

func languageList(c *broker.Call, _ abi.None) (abi.Languages, error) {
	return withSet(c, func(set *broker.Set) (abi.Languages, error) {
		out := abi.Languages{Languages: []abi.Language{}}
		for _, l := range set.Languages(c.Scope.Sandbox) {
			if l.Family != "" || l.Runtime != "" {
				runtime, err := findRuntime(runtimesOf(c, set), abi.RuntimeArgs{Family: l.Family, Runtime: l.Runtime})
				if l.Version = runtime.Version; err != nil {
					l.Problem = err.Error()
				}
			}
			out.Languages = append(out.Languages, l.Language)
		}
		return out, nil
	})
}
