package client

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"strings"
)

// Selector picks sandboxes or snapshots by their labels. The zero Selector picks all.
type Selector struct{ conditions []string }

// Add adds a condition: NAME, !NAME, NAME=VALUE or NAME!=VALUE, or several with commas between them.
func (s *Selector) Add(condition string) error {
	if condition == "" || strings.ContainsAny(condition[:1], "=,") {
		return errors.New("want NAME, !NAME, NAME=VALUE or NAME!=VALUE")
	}
	s.conditions = append(s.conditions, condition)
	return nil
}

func (s Selector) matches(labels map[string]string) bool {
	for _, condition := range s.conditions {
		// A value may have commas of its own, so a label that equals the whole condition fits too.
		if name, value, ok := strings.Cut(condition, "="); ok && value != "" && labels[name] == value {
			continue
		}
		for term := range strings.SplitSeq(condition, ",") {
			if !holds(term, labels) {
				return false
			}
		}
	}
	return true
}

func holds(term string, labels map[string]string) bool {
	name, want, compares := strings.Cut(strings.TrimSpace(term), "=")
	if !compares {
		name, negated := strings.CutPrefix(name, "!")
		_, isSet := labels[name]
		return isSet != negated
	}
	name, negated := strings.CutSuffix(name, "!")
	value, isSet := labels[name]
	return (isSet && value == strings.TrimPrefix(want, "=")) != negated // kubectl also writes ==
}

// filter removes what does not match from the array at key of a list's data, and keeps the other fields.
func (s Selector) filter(data json.RawMessage, key string) (json.RawMessage, error) {
	if len(s.conditions) == 0 {
		return data, nil
	}
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(data, &fields); err != nil {
		return nil, err
	}
	var items []json.RawMessage
	if err := json.Unmarshal(fields[key], &items); err != nil {
		return nil, err
	}
	items = slices.DeleteFunc(items, func(item json.RawMessage) bool {
		var labelled struct{ Labels map[string]string }
		return json.Unmarshal(item, &labelled) != nil || !s.matches(labelled.Labels)
	})
	var err error
	if fields[key], err = marshal(items); err != nil {
		return nil, err
	}
	return marshal(fields)
}

// marshal is [json.Marshal], but leaves <, > and & as the server sent them.
func marshal(value any) (json.RawMessage, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSpace(text.Bytes()), err
}
