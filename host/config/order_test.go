package config

import (
	"slices"
	"testing"
)

// Filters are loaded in this order, so one that is left out of it is never asked.
func TestPluginOrderHasThoseThatAProgramAdds(t *testing.T) {
	cfg := Config{Plugins: map[string]Plugin{"policy": {}, "guard": {}}}
	if got := cfg.PluginOrder(); !slices.Equal(got, []string{"guard", "policy"}) {
		t.Errorf("got %q", got)
	}
}
