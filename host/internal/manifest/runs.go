package manifest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sandhost/sandhost/abi"
)

// Runs says which fields of an input are text to be run. Each entry is a path, in which dots
// lead into objects and "*" stands for every member, such as "steps.*.script".
// "*[type=RUN]" stands for the members that have that field and value, in any letter case. A list of
// strings is a command line, and so are paths joined by "+", such as "command + args".
type Runs []string

// languageCode is the text to be run in an [abi.CodeRequest].
const languageCode = "code"

// scriptOption matches the options whose argument is a script, as in "bash -lc" and "node -e".
var scriptOption = regexp.MustCompile(`^(-[A-Za-z]*[ce]|--eval|--command)$`)

// prepareRuns checks the route's marks. A route that says nothing runs the fields that it has audited.
func (r *Route) prepareRuns() error {
	if r.Runs == nil {
		r.Runs = r.Audit
		return nil
	}
	r.marked = true
	for _, entry := range r.Runs {
		for path := range strings.SplitSeq(entry, "+") {
			keys := strings.Split(strings.TrimSpace(path), ".")
			switch _, declared := r.schema.Properties[keys[0]]; {
			case slices.ContainsFunc(keys, isBadKey):
				return fmt.Errorf(`runs: %q must be like "code", "steps.*.script", "steps.*[type=RUN].script" or "command + args"`, entry)
			case keys[0] == r.Base64 || keys[0] == r.FileField():
				return fmt.Errorf("runs: filters do not see the content of %q; if it goes to a process, set stdin = true", keys[0])
			case !declared && r.schema.Properties != nil && !r.WebSocket && keys[0] != "*":
				return fmt.Errorf("runs: %q is not among the input's properties", keys[0])
			}
		}
	}
	return nil
}

// Marks returns the route's Runs if its manifest has written them, and not taken them from elsewhere. The route may be nil.
func (r *Route) Marks() Runs {
	if r == nil || !r.marked {
		return nil
	}
	return r.Runs
}

// with returns the marks of both.
func (runs Runs) with(more Runs) Runs {
	for _, entry := range more {
		if !slices.Contains(runs, entry) {
			runs = append(slices.Clip(runs), entry)
		}
	}
	return runs
}

func (m *Manifest) runsLanguage(handler string) bool {
	return slices.ContainsFunc(m.Languages, func(l Language) bool { return l.Handler == handler })
}

// markLanguages marks the code of each route and tool whose handler serves a language.
func (m *Manifest) markLanguages() {
	routes := slices.Clone(m.Routes)
	for _, t := range m.Tools {
		routes = append(routes, t.route)
	}
	for _, r := range routes {
		if m.runsLanguage(r.Handler) {
			r.Runs = r.Runs.with(Runs{languageCode})
		}
	}
}

// MarksOf returns what any route or language of a handler marks, for a plugin.call, which names no route.
func (m *Manifest) MarksOf(handler string) (runs Runs, stdin bool) {
	if m.runsLanguage(handler) {
		runs = Runs{languageCode}
	}
	for _, r := range m.Routes {
		if r.Handler == handler {
			runs, stdin = runs.with(r.Runs), stdin || r.Stdin
		}
	}
	return runs, stdin
}

// Texts returns an input's text to be run. It fails if a handler could read other text than that.
func (runs Runs) Texts(input []byte) (texts []abi.RunText, _ error) {
	if len(runs) == 0 {
		return nil, nil
	}
	root, err := decodeValue(input)
	if err != nil {
		return nil, err
	}
	for _, entry := range runs {
		var words []abi.RunText
		paths := strings.Split(entry, "+")
		for _, path := range paths {
			err := visit(root, strings.Split(strings.TrimSpace(path), "."), "", func(field string, value any) {
				_, isList := value.([]any)
				switch found := stringsIn(field, value); {
				case len(paths) > 1:
					words = append(words, found...)
				case isList:
					texts = append(texts, commandLine(found)...)
				default:
					texts = append(texts, found...)
				}
			})
			if err != nil {
				return nil, err
			}
		}
		texts = append(texts, commandLine(words)...)
	}
	return slices.DeleteFunc(texts, func(t abi.RunText) bool { return t.Text == "" }), nil
}

// CheckKeys refuses JSON in which an object has a key twice. Decoders differ in what they make
// of that, so a handler could read other text than the filters. [Route.BuildInput] never returns such JSON.
func CheckKeys(input []byte) error {
	type level struct {
		keys     map[string]bool // nil in a list
		wantsKey bool
	}
	levels, decoder := []level{{}}, json.NewDecoder(bytes.NewReader(input))
	decoder.UseNumber()
	for {
		token, err := decoder.Token()
		if err != nil {
			return nil //nolint:nilerr // it has ended, or Texts will say that it is not JSON
		}
		top := &levels[len(levels)-1]
		key, isText := token.(string)
		switch {
		case token == json.Delim('}') || token == json.Delim(']'):
			levels = levels[:len(levels)-1]
		case isText && top.wantsKey && top.keys[key]:
			return BadValue("is given twice", key)
		case isText && top.wantsKey:
			top.keys[key], top.wantsKey = true, false
		default:
			top.wantsKey = top.keys != nil
			if token == json.Delim('{') {
				levels = append(levels, level{map[string]bool{}, true})
			} else if token == json.Delim('[') {
				levels = append(levels, level{})
			}
		}
	}
}

// CommandLine returns the texts of a command that comes from no input.
func CommandLine(argv []string) []abi.RunText {
	words := make([]abi.RunText, len(argv))
	for i, word := range argv {
		words[i].Text = word
	}
	return commandLine(words)
}

// commandLine returns words joined by spaces, and each of them that is a script by itself.
func commandLine(words []abi.RunText) []abi.RunText {
	if len(words) < 2 {
		return words
	}
	texts, line := []abi.RunText{{}}, make([]string, len(words))
	for i, word := range words {
		if line[i] = word.Text; i > 0 && scriptOption.MatchString(line[i-1]) {
			texts = append(texts, word)
		}
	}
	texts[0].Text = strings.Join(line, " ")
	return texts
}

// visit calls found with each value at a path below the value of a field.
func visit(value any, path []string, field string, found func(field string, value any)) error {
	if len(path) == 0 {
		found(field, value)
		return nil
	}
	matches := 0
	for _, m := range membersOf(value) {
		if !selects(path[0], m.key, m.value) {
			continue
		}
		if matches++; matches > 1 && !strings.HasPrefix(path[0], "*") {
			return BadValue("is given twice, in different letter case", joinField(field, path[0]))
		}
		if err := visit(m.value, path[1:], joinField(field, m.key), found); err != nil {
			return err
		}
	}
	return nil
}

// selects reports whether one key of a path stands for a member. Many JSON decoders ignore the case of keys, Go's among them.
func selects(pathKey, key string, value any) bool {
	field, want, conditional := conditionOf(pathKey)
	if !conditional {
		return pathKey == "*" || strings.EqualFold(key, pathKey)
	}
	for _, m := range membersOf(value) {
		if text, _ := m.value.(string); strings.EqualFold(m.key, field) && strings.EqualFold(text, want) {
			return true
		}
	}
	return false
}

// conditionOf returns the parts of a key like "*[type=RUN]".
func conditionOf(pathKey string) (field, value string, ok bool) {
	inner, opened := strings.CutPrefix(pathKey, "*[")
	inner, closed := strings.CutSuffix(inner, "]")
	field, value, _ = strings.Cut(inner, "=")
	return field, value, opened && closed && field != "" && value != ""
}

func isBadKey(pathKey string) bool {
	_, _, conditional := conditionOf(pathKey)
	return pathKey == "" || strings.HasPrefix(pathKey, "*") && pathKey != "*" && !conditional
}

// stringsIn returns every string in the value of a field, at any depth.
func stringsIn(field string, value any) (texts []abi.RunText) {
	if text, ok := value.(string); ok {
		return []abi.RunText{{Field: field, Text: text}}
	}
	for _, m := range membersOf(value) {
		texts = append(texts, stringsIn(joinField(field, m.key), m.value)...)
	}
	return texts
}

// Rewrite returns the input with new text in some of its fields, which are named as [Runs.Texts] names them.
func Rewrite(input []byte, texts map[string]string) ([]byte, error) {
	root, err := decodeValue(input)
	if err != nil {
		return nil, err
	}
	left := maps.Clone(texts)
	var rewrite func(field string, value any) any
	rewrite = func(field string, value any) any {
		switch v := value.(type) {
		case string:
			if text, ok := texts[field]; ok {
				delete(left, field)
				return text
			}
		case []any:
			for i := range v {
				v[i] = rewrite(joinField(field, strconv.Itoa(i)), v[i])
			}
		case map[string]any:
			for key := range v {
				v[key] = rewrite(joinField(field, key), v[key])
			}
		}
		return value
	}
	root = rewrite("", root)
	if len(left) > 0 {
		return nil, fmt.Errorf("the input has no text at %.200q", slices.Sorted(maps.Keys(left)))
	}
	return json.Marshal(root)
}

type member struct {
	key   string
	value any
}

// membersOf returns those of an object or a list, in order.
func membersOf(value any) (members []member) {
	switch v := value.(type) {
	case []any:
		for i, item := range v {
			members = append(members, member{strconv.Itoa(i), item})
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(v)) {
			members = append(members, member{key, v[key]})
		}
	}
	return members
}

func joinField(field, key string) string {
	if field == "" {
		return key
	}
	return field + "." + key
}

func decodeValue(input []byte) (value any, _ error) {
	decoder := json.NewDecoder(bytes.NewReader(input))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil {
		return nil, BadValue("is not valid JSON")
	}
	return value, nil
}
