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
	"github.com/sandhost/sandhost/host/internal/manifest"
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

// claim is a language, and the runtime family that its manifest names.
type claim struct {
	abi.Language
	family string
	// found says that a runtime brought the language, not the manifest.
	found bool
}

// claims yields every claim to a language, strongest first: operators' plugins,
// [runtimes] entries, bundled plugins, and runtimes that were found. It is
// lazy, so that asking for Python does not wait for a search for kernels.
func (s *Set) claims() iter.Seq[claim] {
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
	return func(yield func(claim) bool) {
		for pass := range 6 {
			for _, name := range names {
				for _, l := range s.plugins[name].Manifest.Languages {
					if rank(s.plugins[name], l) != pass {
						continue
					}
					for _, c := range s.expand(name, l) {
						if !yield(c) {
							return
						}
					}
				}
			}
		}
	}
}

func (s *Set) expand(plugin string, l manifest.Language) []claim {
	base := abi.Language{Name: l.Name, Aliases: l.Aliases, Description: l.Description, Plugin: plugin, Handler: l.Handler, Runtime: l.Runtime, Sessions: l.Sessions}
	if l.Name != "" {
		return []claim{{Language: base, family: l.Family}}
	}
	var claims []claim
	for _, r := range s.Catalog.List(context.Background(), catalog.Family(l.Family)) {
		c := claim{Language: base, family: l.Family, found: true}
		c.Name, c.Runtime, c.Description = strings.ToLower(cmp.Or(r.Language, r.Name)), r.Name, cmp.Or(r.Description, l.Description)
		c.Aliases = slices.DeleteFunc(append(r.Aliases, r.Name), func(alias string) bool { return strings.EqualFold(alias, c.Name) })
		claims = append(claims, c)
	}
	return claims
}

// language finds a language by name, or else by alias. An alias that came with
// a language stays with that language when another plugin takes it over.
func (s *Set) language(name string) (abi.Language, bool) {
	var stronger []claim
	for c := range s.claims() {
		if strings.EqualFold(c.Name, name) {
			return c.Language, true
		}
		if slices.ContainsFunc(c.Aliases, func(alias string) bool { return strings.EqualFold(alias, name) }) {
			// A runtime's own name asks for that very runtime.
			if i := slices.IndexFunc(stronger, func(other claim) bool { return other.Name == c.Name }); i >= 0 && (!c.found || !strings.EqualFold(c.Runtime, name)) {
				return stronger[i].Language, true
			}
			return c.Language, true
		}
		stronger = append(stronger, c)
	}
	return abi.Language{}, false
}

// languages returns the strongest claim to each language, by name.
func (s *Set) languages() []claim {
	var all []claim
	for c := range s.claims() {
		if !slices.ContainsFunc(all, func(other claim) bool { return other.Name == c.Name }) {
			all = append(all, c)
		}
	}
	slices.SortFunc(all, func(a, b claim) int { return strings.Compare(a.Name, b.Name) })
	return all
}

func languageFind(c *call, args abi.LanguageArgs) (abi.Language, error) {
	return withSet(c, func(set *Set) (abi.Language, error) {
		if language, ok := set.language(strings.TrimSpace(args.Name)); ok {
			return language, nil
		}
		var names []string
		for _, l := range set.languages() {
			names = append(names, l.Name)
		}
		return abi.Language{}, abi.Errorf(abi.CodeNotFound, "no executor serves %.64q; the languages are: %s", args.Name, cmp.Or(strings.Join(names, ", "), "none"))
	})
}

func languageList(c *call, _ abi.None) (abi.Languages, error) {
	return withSet(c, func(set *Set) (abi.Languages, error) {
		out := abi.Languages{Languages: []abi.Language{}}
		for _, l := range set.languages() {
			if l.family != "" || l.Runtime != "" {
				runtime, err := findRuntime(c.runtimes(set), abi.RuntimeArgs{Family: l.family, Runtime: l.Runtime})
				if l.Version = runtime.Version; err != nil {
					l.Problem = err.Error()
				}
			}
			out.Languages = append(out.Languages, l.Language)
		}
		return out, nil
	})
}
