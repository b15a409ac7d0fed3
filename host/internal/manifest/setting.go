package manifest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Settings returns the defaults, with an operator's values over them, as the
// JSON that the guest starts with. On an error it names the key at fault.
func (m *Manifest) Settings(given map[string]any) (settings []byte, key string, err error) {
	for key := range given {
		if _, ok := m.Config[key]; !ok {
			known := strings.Join(slices.Sorted(maps.Keys(m.Config)), ", ")
			return nil, key, fmt.Errorf("unknown key; the keys of plugin %q are: %s", m.Name, cmp.Or(known, "none"))
		}
	}
	values := map[string]any{}
	for key, setting := range m.Config {
		value, ok := given[key]
		if !ok {
			value = setting.Default
		}
		if values[key], err = setting.Value(value); err != nil {
			return nil, key, err
		}
	}
	settings, err = json.Marshal(values)
	return settings, "", err
}
