package manifest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sandhost/sandhost/host/config"
)

// Setting is a key that operators may set under [plugins.NAME.config].
type Setting struct {
	// Type is "string", "boolean", "integer", "count" (an integer from 0),
	// "duration" or "size".
	Type        string `toml:"type"`
	Default     any    `toml:"default"`
	Description string `toml:"description"`
}

// value checks a TOML value and returns it as the guest is to see it.
func (s Setting) value(v any) (any, error) {
	var ok bool
	switch s.Type {
	case "duration":
		var d config.Duration
		err := d.UnmarshalTOML(v)
		return time.Duration(d).Milliseconds(), err
	case "size":
		var size config.Size
		err := size.UnmarshalTOML(v)
		return int64(size), err
	case "string":
		_, ok = v.(string)
	case "boolean":
		_, ok = v.(bool)
	case "integer":
		_, ok = v.(int64)
	case "count":
		if n, whole := v.(int64); !whole || n < 0 {
			return nil, fmt.Errorf("must be a whole number from 0, not %#v", v)
		}
		return v, nil
	default:
		return nil, fmt.Errorf("the type %q is not one of string, boolean, integer, count, duration, size", s.Type)
	}
	if !ok {
		return nil, fmt.Errorf("must be of type %s, not %#v", s.Type, v)
	}
	return v, nil
}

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
		if values[key], err = setting.value(value); err != nil {
			return nil, key, err
		}
	}
	settings, err = json.Marshal(values)
	return settings, "", err
}
