package manifest

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sandhost/sandhost/host/config"
)

// checkVariables checks [Manifest.Variables], and names the variable at fault.
func (m *Manifest) checkVariables() (variable string, err error) {
	for variable, key := range m.Variables {
		if _, declared := m.Config[key]; !declared {
			return variable, fmt.Errorf("%q is not a setting under [config]", key)
		} else if !config.PluginMayRead(variable) {
			return variable, errors.New("is not among AIO Sandbox's variables that a plugin may read; any other could hold a secret")
		}
	}
	return "", nil
}

// WithVariables returns an operator's values for [Manifest.Settings], with those of the variables that are set over them.
func (m *Manifest) WithVariables(given map[string]any, getenv func(string) string) (map[string]any, error) {
	values := map[string]any{}
	maps.Copy(values, given)
	for _, variable := range slices.Sorted(maps.Keys(m.Variables)) {
		key, text := m.Variables[variable], strings.TrimSpace(getenv(variable))
		if text == "" {
			continue
		}
		value, err := parseSetting(m.Config[key].Type, text)
		if err == nil {
			_, err = m.Config[key].Value(value)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", variable, err)
		}
		values[key] = value
	}
	return values, nil
}

// parseSetting returns a variable's text as the value that sandbox.toml would give a setting of that type.
func parseSetting(kind, text string) (any, error) {
	switch kind {
	case "boolean":
		return config.ParseSwitch(text)
	case "integer", "count":
		n, err := strconv.ParseInt(text, 10, 64)
		if err != nil {
			return nil, fmt.Errorf("%q is not a whole number", text)
		}
		return n, nil
	case "strings":
		return splitWords(text), nil
	}
	return text, nil
}

var (
	wordPattern   = regexp.MustCompile(`(?:"[^"]*"|'[^']*'|\S)+`)
	quotedPattern = regexp.MustCompile(`"([^"]*)"|'([^']*)'`)
)

// splitWords splits text at white space outside of quotes, and removes the quotes. Unlike a
// shell it gives no other character a meaning, as flags often have ";", "*" or parentheses.
func splitWords(text string) (words []any) {
	for _, word := range wordPattern.FindAllString(text, -1) {
		words = append(words, quotedPattern.ReplaceAllString(word, "$1$2"))
	}
	return words
}
