package rules

import (
	"errors"
	"fmt"
	"slices"
)

// Setting is a key that operators may set under [plugins.NAME.config].
type Setting struct {
	// Type is "string", "boolean", "integer", "count" (an integer from 0),
	// "duration", "size" or "strings" (a list of them).
	Type        string `toml:"type"`
	Default     any    `toml:"default"`
	Description string `toml:"description"`
}

// Value checks a TOML value and returns it as the guest is to see it.
func (s Setting) Value(v any) (any, error) {
	var ok bool
	switch s.Type {
	case "duration":
		d, err := ParseDuration(v)
		return d.Milliseconds(), err
	case "size":
		return ParseSize(v)
	case "string":
		_, ok = v.(string)
	case "strings":
		list, isList := v.([]any)
		if !isList || slices.ContainsFunc(list, func(item any) bool { _, isText := item.(string); return !isText }) {
			return nil, errors.New(`must be a list of strings, such as ["one", "two"]`) // the value may be a secret
		}
		return append([]any{}, list...), nil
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
		return nil, fmt.Errorf("the type %q is not one of string, boolean, integer, count, duration, size, strings", s.Type)
	}
	if !ok {
		return nil, fmt.Errorf("must be of type %s, not %#v", s.Type, v)
	}
	return v, nil
}
