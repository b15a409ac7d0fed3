package broker

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/manifest"
	"github.com/sandhost/sandhost/host/internal/sandbox"
	"github.com/sandhost/sandhost/runtimes/catalog"
)

// checkLanguages refuses two claims that rank alike. An operator's plugin may
// take a language over from a bundled one.
func checkLanguages(plugins []Plugin) error {
	type claim struct {
		name    string
		bundled bool
	}
	owners := map[claim]string{}
	for _, p := range plugins {
		for _, language := range p.Manifest.Languages {
			key := claim{cmp.Or(language.Name, "each "+language.Family+" runtime"), p.Bundled}
			if other, taken := owners[key]; taken {
				return fmt.Errorf("language conflict: %s is claimed by both plugin %q and plugin %q", key.name, other, p.Name)
			}
			owners[key] = p.Name
		}
	}
	return nil
}

// Claim is a language, and the runtime family that its manifest names.
type Claim struct {
	abi.Language
	Family string
	// found says that a runtime brought the language, not the manifest.
	found bool
	// standsFor is [catalog.Runtime.StandsFor].
	standsFor catalog.Family
}

func (c Claim) allowedBy(chosen config.Choice) bool {
	language := ""
	if c.Family == abi.FamilyKernel {
		language = c.Name
	}
	return c.Family == "" && c.Runtime == "" || chosen.HasRuntime(c.Family, c.Runtime, language) || ChoosesFamily(chosen, c.standsFor)
}

// ChoosesFamily reports whether a list of runtimes has the default one of the family that a level's own interpreter stands for.
func ChoosesFamily(chosen config.Choice, family catalog.Family) bool {
	return family == catalog.Python && chosen.HasRuntime(abi.FamilyKernel, "python3", "python") || family == catalog.Node && chosen.HasRuntime(abi.FamilyNode, "node", "")
}

// claims yields every claim to a language that a sandbox may use, strongest first: operators' plugins,
// [runtimes] entries, bundled plugins, and runtimes that were found. It is
// lazy, so that asking for Python does not wait for a search for kernels.
func (s *Set) claims(sb *sandbox.Sandbox) iter.Seq[Claim] {
	runtimes, chosen := sb.Runtimes(s.Catalog), s.choices.of(sb.Template)
	rank := func(g *generation, l manifest.Language) int {
		switch {
		case l.Name != "" && !g.Bundled:
			return 0
		case l.Name != "":
			return 3
		case l.Family == abi.FamilyCustom && !g.Bundled:
			return 1
		case l.Family == abi.FamilyCustom:
			return 2
		case !g.Bundled:
			return 4
		}
		return 5
	}
	names := slices.Sorted(maps.Keys(s.plugins))
	return func(yield func(Claim) bool) {
		for pass := range 6 {
			for _, name := range names {
				for _, l := range s.plugins[name].Manifest.Languages {
					if rank(s.plugins[name], l) != pass || !chosen.HasPlugin(name) {
						continue
					}
					for _, c := range expand(runtimes, name, l) {
						if c.allowedBy(chosen.Choice) && !yield(c) {
							return
						}
					}
				}
			}
		}
	}
}

func expand(runtimes catalog.Finder, plugin string, l manifest.Language) []Claim {
	base := abi.Language{Name: l.Name, Aliases: l.Aliases, Description: l.Description, Plugin: plugin, Handler: l.Handler, Runtime: l.Runtime, Sessions: l.Sessions}
	base.Close, base.CloseField, base.Cells = l.CloseHandler, l.CloseField, l.Cells
	if l.Name != "" {
		return []Claim{{Language: base, Family: l.Family}}
	}
	var claims []Claim
	for _, r := range runtimes.List(context.Background(), catalog.Family(l.Family)) {
		c := Claim{Language: base, Family: l.Family, found: true, standsFor: r.StandsFor}
		c.Name, c.Runtime, c.Description = strings.ToLower(cmp.Or(r.Language, r.Name)), r.Name, cmp.Or(r.Description, l.Description)
		if r.Default {
			r.Aliases = append(r.Aliases, l.Aliases...)
		}
		c.Aliases = slices.DeleteFunc(append(r.Aliases, r.Name), func(alias string) bool { return strings.EqualFold(alias, c.Name) })
		if r.Family == catalog.Custom && r.REPL == "" {
			c.Sessions = "" // a command that runs once has none, and clients would name one
		}
		claims = append(claims, c)
	}
	return claims
}

// Language finds a language among a sandbox's runtimes by name, or else by alias. An alias that came with
// a language stays with that language when another plugin takes it over.
func (s *Set) Language(sb *sandbox.Sandbox, name string) (abi.Language, bool) {
	var stronger []Claim
	for c := range s.claims(sb) {
		if strings.EqualFold(c.Name, name) {
			return c.Language, true
		}
		if slices.ContainsFunc(c.Aliases, func(alias string) bool { return strings.EqualFold(alias, name) }) {
			// A runtime's own name asks for that very runtime.
			if i := slices.IndexFunc(stronger, func(other Claim) bool { return other.Name == c.Name }); i >= 0 && (!c.found || !strings.EqualFold(c.Runtime, name)) {
				return stronger[i].Language, true
			}
			return c.Language, true
		}
		stronger = append(stronger, c)
	}
	return abi.Language{}, false
}

// Languages returns the strongest claim to each language, by name.
func (s *Set) Languages(sb *sandbox.Sandbox) []Claim {
	var all []Claim
	for c := range s.claims(sb) {
		if !slices.ContainsFunc(all, func(other Claim) bool { return other.Name == c.Name }) {
			all = append(all, c)
		}
	}
	slices.SortFunc(all, func(a, b Claim) int { return strings.Compare(a.Name, b.Name) })
	return all
}
