package broker

import (
	"errors"
	"maps"
	"slices"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/mask"
	"github.com/sandhost/sandhost/host/internal/sandbox"
)

// choice is what one template has chosen, with its filters loaded.
type choice struct {
	config.Choice
	filters []*filter
	masks   *mask.Set
}

// choices has the choice of each template by its name.
type choices struct {
	byTemplate map[string]*choice
	// filtered says that the set has a filter at all.
	filtered bool
}

func (c *choices) of(template string) *choice {
	if c == nil {
		return &choice{}
	}
	if chosen := c.byTemplate[template]; chosen != nil {
		return chosen
	}
	return c.byTemplate[config.DefaultTemplate]
}

// Choose loads the filters of a prepared set, and gives each template the plugins, filters
// and runtimes that cfg chooses for it. A set that fails must not be put in force.
func (s *Set) Choose(cfg *config.Config) (err error) {
	var order []string
	filters := map[string]*filter{}
	for _, name := range cfg.PluginOrder() {
		if g := s.plugins[name]; g != nil && g.Manifest.Filter != nil {
			order = append(order, name)
			if filters[name], err = g.loadFilter(); err != nil {
				return cfg.Errorf([]string{"plugins", name}, "%w", err)
			}
		}
	}
	if err := s.checkChoices(cfg, filters); err != nil {
		return err
	}
	// The running sandboxes of a template that has been removed keep its choice.
	chosen := map[string]config.Choice{}
	if before := s.broker.choices.Load(); before != nil {
		for template, c := range before.byTemplate {
			chosen[template] = c.Choice
		}
	}
	maps.Copy(chosen, cfg.Choices())
	s.choices = &choices{byTemplate: map[string]*choice{}, filtered: len(order) > 0}
	for template, lists := range chosen {
		c, names := &choice{Choice: lists}, lists.Filters
		if names == nil {
			names = order
		}
		for _, name := range names {
			if f := filters[name]; f != nil && !slices.Contains(c.filters, f) {
				c.filters = append(c.filters, f)
				if c.masks, err = c.masks.With(f.Mask); err != nil {
					return cfg.Errorf([]string{"plugins", name}, "%w", err)
				}
			}
		}
		s.choices.byTemplate[template] = c
	}
	return nil
}

// checkChoices reports each list that names a plugin or a filter that is not there.
func (s *Set) checkChoices(cfg *config.Config, filters map[string]*filter) (err error) {
	check := func(plugins, chosenFilters []string, table ...string) {
		for _, name := range plugins {
			if _, configured := cfg.Plugins[name]; s.plugins[name] == nil && !configured {
				err = errors.Join(err, cfg.Errorf(append(table, "plugins"), "%q is not among the plugins, which are %q", name, slices.Sorted(maps.Keys(s.plugins))))
			}
		}
		for _, name := range chosenFilters {
			if filters[name] == nil {
				err = errors.Join(err, cfg.Errorf(append(table, "filters"), "%q is not among the filters that a [plugins.NAME] table turns on, which are %q", name, slices.Sorted(maps.Keys(filters))))
			}
		}
	}
	check(cfg.Sandbox.Plugins, cfg.Sandbox.Filters, "sandbox")
	for _, name := range slices.Sorted(maps.Keys(cfg.Templates)) {
		check(cfg.Templates[name].Plugins, cfg.Templates[name].Filters, "templates", name)
	}
	return err
}

// MasksOf returns the strings that a filter's setup has asked to mask, once [Set.Choose] has loaded it.
func (s *Set) MasksOf(filter string) []string {
	if g := s.plugins[filter]; g != nil && g.filter != nil {
		return g.filter.Mask
	}
	return nil
}

// Choice returns what a sandbox may use now.
func (b *Broker) Choice(sb *sandbox.Sandbox) config.Choice {
	return b.choices.Load().of(sb.Template).Choice
}

func (c *choice) checkPlugin(name string) error {
	if c.HasPlugin(name) {
		return nil
	}
	return abi.Errorf(abi.CodeDenied, "the plugin %q is not among those that sandbox.toml chooses for this sandbox, which are %q", name, c.Plugins)
}
