package abi_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// A script is a file of calls for the relay, in literal JSON, one a line:
//
//	[NAME =] OP ARGS [PAYLOAD] -> RESULT [PAYLOAD]
//	[NAME =] OP ARGS [PAYLOAD] -> ERROR-CODE [MESSAGE|ERROR]
//	event|input|settings|response|log -> VALUE
//
// The lines after "== later" are for a second task, which the first one starts.
// References are as relay.rs describes, and [differs] says what matches.
type script struct {
	name         string
	first, later []step
}

type step struct {
	Name    string          `json:"name,omitempty"`
	Op      string          `json:"op"`
	Args    json.RawMessage `json:"args"`
	Payload string          `json:"payload,omitempty"`

	place string
	code  string
	// want is the result or value, and wantText its payload or error message.
	want, wantText json.RawMessage
}

func (s step) isCall() bool { return s.Args != nil }

var stepPattern = regexp.MustCompile(`^(?:(\w+) = )?([\w.]+) (.*?) ?-> ([a-z_]*)(.*)$`)

func loadScripts(t *testing.T) []script {
	t.Helper()
	files, _ := filepath.Glob("testdata/scripts/*.txt")
	var scripts []script
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		s := script{name: strings.TrimSuffix(filepath.Base(file), ".txt")}
		steps := &s.first
		for i, line := range strings.Split(string(text), "\n") {
			switch {
			case line == "== later":
				steps = &s.later
			case line != "" && line[0] != '#':
				*steps = append(*steps, parseStep(t, fmt.Sprintf("%s:%d", file, i+1), line))
			}
		}
		scripts = append(scripts, s)
	}
	return scripts
}

func parseStep(t *testing.T, place, line string) step {
	t.Helper()
	m := stepPattern.FindStringSubmatch(line)
	if m == nil {
		t.Fatalf("%s: not a step", place)
	}
	pair := func(text string) (values [2]json.RawMessage) {
		decoder := json.NewDecoder(strings.NewReader(text))
		for i := 0; decoder.More(); i++ {
			if err := decoder.Decode(&values[i]); err != nil {
				t.Fatalf("%s: %v", place, err)
			}
		}
		return values
	}
	given, wanted := pair(m[3]), pair(m[5])
	s := step{Name: m[1], Op: m[2], Args: given[0], place: place, code: m[4], want: wanted[0], wantText: wanted[1]}
	if s.Payload, _ = decode(given[1]).(string); s.code != "" {
		if s.want, s.wantText = nil, wanted[0]; strings.HasPrefix(string(wanted[0]), "{") {
			s.want, s.wantText = wanted[0], nil
		}
	}
	return s
}

func decode(text []byte) (value any) {
	_ = json.Unmarshal(text, &value) // what is not JSON is nil, which fails its comparison
	return value
}

// at returns the part of a value at a path such as "a.0.b", or nil.
func at(value any, path string) any {
	for key := range strings.SplitSeq(path, ".") {
		if list, ok := value.([]any); ok {
			if i, err := strconv.Atoi(key); err == nil && i < len(list) {
				value = list[i]
				continue
			}
		}
		object, _ := value.(map[string]any)
		value = object[key]
	}
	return value
}

// differs reports whether got fails to match want. An object may have more
// members, and so may a list that starts with "...". Null is an absent member,
// "*" any that is present, "~text" a string with that text, and "!text" one without.
func differs(got, want any) bool {
	switch want := want.(type) {
	case map[string]any:
		object, ok := got.(map[string]any)
		for key, member := range want {
			ok = ok && !differs(object[key], member)
		}
		return !ok
	case []any:
		list, ok := got.([]any)
		if len(want) > 0 && want[0] == "..." {
			return slices.ContainsFunc(want[1:], func(w any) bool {
				return !slices.ContainsFunc(list, func(g any) bool { return !differs(g, w) })
			})
		}
		return !ok || !slices.EqualFunc(list, want, func(g, w any) bool { return !differs(g, w) })
	case string:
		text, ok := got.(string)
		switch {
		case want == "*":
			return got == nil
		case strings.HasPrefix(want, "~"):
			return !strings.Contains(text, want[1:])
		case strings.HasPrefix(want, "!"):
			return !ok || strings.Contains(text, want[1:])
		}
	}
	return !reflect.DeepEqual(got, want)
}
