package config

import (
	"maps"
	"regexp"
	"slices"
	"strings"
)

// Choice is what the sandboxes of a template may use. A nil list allows all.
type Choice struct {
	// Filters is in the order in which they run.
	Plugins, Filters, Runtimes []string
}

// Choices returns the choice of each template by its name, and that of the default sandbox under "".
// A template takes a list that it lacks from [sandbox].
func (c *Config) Choices() map[string]Choice {
	base := Choice{c.Sandbox.Plugins, c.Sandbox.Filters, c.Sandbox.Runtimes}
	or := func(own, inherited []string) []string {
		if own == nil {
			return inherited
		}
		return own
	}
	choices := map[string]Choice{"": base, DefaultTemplate: base}
	for name, t := range c.Templates {
		choices[name] = Choice{or(t.Plugins, base.Plugins), or(t.Filters, base.Filters), or(t.Runtimes, base.Runtimes)}
	}
	return choices
}

// HasPlugin reports whether a plugin may serve requests.
func (c Choice) HasPlugin(name string) bool {
	return c.Plugins == nil || slices.Contains(c.Plugins, name)
}

// HasRuntime reports whether a runtime may be started. The list can name its family, itself or its language.
// The shell is always allowed, as the plugins decide whether a client gets one.
func (c Choice) HasRuntime(family, name, language string) bool {
	return c.Runtimes == nil || family == "bash" || name == "sh" || slices.ContainsFunc(c.Runtimes, func(entry string) bool {
		return entry != "" && (entry == family || entry == name || strings.EqualFold(entry, language))
	})
}

// PluginOrder returns the names of the [plugins.NAME] tables in the order in which the file first has them.
// Those that a program has added to [Config.Plugins] follow, by name.
func (c *Config) PluginOrder() []string {
	order := c.file.Keys("plugins")
	for _, name := range slices.Sorted(maps.Keys(c.Plugins)) {
		if !slices.Contains(order, name) {
			order = append(order, name)
		}
	}
	return order
}

// UnknownRuntimes returns the entries of the lists of runtimes that name no family, Python, Node.js or [runtimes.NAME] table.
func (c *Config) UnknownRuntimes() (names []string) {
	usual := regexp.MustCompile(`^(bash|sh|kernel|custom|(python|node)[\d.]*)$`)
	for _, choice := range c.Choices() {
		for _, name := range choice.Runtimes {
			if _, configured := c.Runtimes[name]; !configured && !usual.MatchString(name) {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
