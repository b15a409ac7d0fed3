package jq

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/workspace"
)

const yqHelp = `Usage: yq [eval] [OPTION]... [FILTER] [FILE]...
Run a jq filter on each YAML document. Comments and styles are kept where they can be.
  -p FORMAT, -o FORMAT   read, or write, yaml or json; a file named *.json is JSON
  -P, -y                 write YAML, and with -P in the plain style
  -i                     write the result to the file
  -r, -r=false           print strings bare, or not; bare is the default for YAML
  -I NUM                 the indentation; 0 puts JSON on one line
  -c                     count the "- " of a YAML sequence as indentation
  -n, --slurp            take null, or all documents as an array, as the input
  -N                     print no --- between documents
  -e                     fail if every output is false or null, or there is none
  --from-file FILE, --arg NAME TEXT, --argjson NAME JSON
It adds env(NAME), strenv(NAME), load(FILE), sort_keys(PATHS), tag, kind, to_yaml,
from_yaml, document_index and filename to jq's functions.
`

const yqFlags = "p|input-format= o|output-format= P|prettyPrint y|yaml-output j|tojson i|inplace|in-place r|unwrapScalar|raw-output=? indent|I= " +
	"c|yaml-compact-seq-indent n|null-input slurp N|no-doc e|exit-status from-file= M|no-colors V|version h|help"

// otherFormats are the endings by which mikefarah's yq chooses a format that this one lacks.
const otherFormats = ".csv .tsv .xml .toml .properties .props .ini .lua .hcl .tf"

func yq(c *command.Call) error {
	return perform(c, true, func(j *job) error {
		flags, err := j.arguments(yqFlags)
		if err != nil {
			return err
		} else if asked := flags.Last("V", "h"); asked != "" {
			_, err := io.WriteString(c.Stdout, map[string]string{"V": "yq (Sandhost, with the options of mikefarah/yq) version v4\n", "h": yqHelp}[asked])
			return err
		}
		source, err := j.yqOperands(flags)
		if err != nil {
			return err
		}
		target, edited := j.inputs.names[0], &bytes.Buffer{}
		if flags.Has("i") {
			if target == "-" || len(j.inputs.names) > 1 {
				return errors.New("-i needs one file")
			}
			j.out.to = &countedWriter{j.machine, edited}
		}
		if err := j.configureYQ(flags); err != nil {
			return err
		}
		switch err := cmp.Or(j.process(j.compile(quoteHyphens(source))), j.out.flush()); {
		case err != nil:
			return err
		case j.inputs.failed:
			return exitFalse
		case flags.Has("e") && !j.matched:
			return errors.New("no matches found")
		case flags.Has("i"):
			return replaceFile(c, target, edited.Bytes())
		}
		return nil
	})
}

// yqOperands returns the filter, which may be left out before a file.
func (j *job) yqOperands(flags command.Flags) (source string, err error) {
	names := flags.Operands
	if len(names) > 0 && (names[0] == "eval-all" || names[0] == "ea") {
		return "", errors.New("eval-all is not supported; --slurp gives the filter all documents as an array")
	} else if len(names) > 0 && (names[0] == "eval" || names[0] == "e") {
		names = names[1:]
	}
	if name, given := flags.Value("from-file"); given {
		var data []byte
		data, err = j.call.ReadFile(name)
		source = string(data)
	} else if len(names) > 0 && names[0] != "-" {
		if info, err := j.call.FS.Stat(j.call.Path(names[0])); err != nil || info.IsDir() {
			source, names = names[0], names[1:]
		}
	}
	if j.inputs.names = names; len(names) == 0 {
		j.inputs.names = []string{"-"}
	}
	return cmp.Or(source, "."), err
}

func (j *job) configureYQ(flags command.Flags) error {
	isYAML := func(option string, otherwise bool) (bool, error) {
		switch value, _ := flags.Value(option); strings.TrimPrefix(value, "=") {
		case "", "auto", "a":
			return otherwise, nil
		case "yaml", "yml", "y":
			return true, nil
		case "json", "j":
			return false, nil
		default:
			return false, fmt.Errorf("the format %s is not supported; use yaml or json", strings.TrimPrefix(value, "="))
		}
	}
	for _, name := range j.inputs.names {
		if ending := path.Ext(name); !flags.Has("p") && slices.Contains(strings.Fields(otherFormats), ending) {
			return fmt.Errorf("%s: the format %s is not supported; use yaml or json", name, ending[1:])
		}
	}
	named := path.Ext(j.inputs.names[0]) != ".json"
	yamlIn, inErr := isYAML("p", named)
	yamlOut, outErr := isYAML("o", flags.Has("P", "y") || (named || flags.Has("p")) && !flags.Has("j"))
	width, err := indentation(flags)
	raw := yamlOut
	if value, given := flags.Value("r"); given {
		raw = !strings.HasSuffix(value, "false")
	}
	j.nullInput, j.inputs.slurp, j.inputs.yaml = flags.Has("n"), flags.Has("slurp"), yamlIn
	j.print, j.out.indent = j.printJSON(raw, "", "\n"), strings.Repeat(" ", width)
	if yamlOut {
		j.print = j.printYAML(raw, width, flags)
	}
	return cmp.Or(inErr, outErr, err)
}

func (j *job) printYAML(raw bool, width int, flags command.Flags) func(any) error {
	var previous *yaml.Node
	printed := false
	separate, plain, asJSON := !flags.Has("N"), flags.Has("P"), j.print
	return func(v any) error {
		document := j.inputs.document
		if previous != nil && previous != document && separate {
			j.out.out = append(j.out.out, "---\n"...)
		}
		previous = document
		if (document == nil || separate && !printed) && j.printHead(v) {
			return nil
		}
		if printed = true; !isContainer(v) && raw {
			return asJSON(j.spelling(v))
		}
		w := &yamlWriter{machine: j.machine, plain: plain, compact: flags.Has("c")}
		text, err := w.document(v, document, width)
		j.out.out = append(j.out.out, text...)
		j.out.spill()
		return err
	}
}

// printHead prints the start of a file before its first document, and reports whether that stands for all of v.
func (j *job) printHead(v any) (whole bool) {
	document, head := j.inputs.document, string(j.inputs.head)
	isRoot := j.place != nil && j.place.length == 0
	if o, ok := v.(*object); ok {
		isRoot = document == nil || o.origin == document.Content[0]
	}
	if !isRoot || !j.inputs.yaml || j.inputs.count != 1 || document != nil && head != documentStart {
		return false
	}
	if whole = document == nil && v == nil; whole || head != "" {
		j.out.raw(strings.TrimSuffix(head, "\n") + "\n")
	}
	return whole
}

// spelling returns a scalar as the document has it, where null may be "~" or nothing.
func (j *job) spelling(v any) string {
	if rank(v) <= rank(true) {
		if n := nodeAt(j.inputs.document, j.place); n != nil && n.Kind == yaml.ScalarNode && rank(scalar(n)) == rank(v) {
			return n.Value
		}
	}
	return j.toText(v)
}

// quoteHyphens reads .a-b as one key, as yq does.
func quoteHyphens(source string) string {
	var out strings.Builder
	quoted := false
	for i := 0; i < len(source); i++ {
		end := i + 1
		switch b := source[i]; {
		case b == '"':
			quoted = !quoted
		case b == '\\':
			end = min(i+2, len(source))
		case b == '.' && !quoted && end < len(source) && (isLetter(source[end]) || source[end] == '_'):
			for end < len(source) && (isLetter(source[end]) || strings.IndexByte("0123456789_-", source[end]) >= 0) {
				end++
			}
			if key := strings.TrimRight(source[i+1:end], "-"); strings.Contains(key, "-") {
				out.WriteString(`."` + key + `"`)
				i += len(key)
				continue
			}
		}
		out.WriteString(source[i:end])
		i = end - 1
	}
	return out.String()
}

// countedWriter reserves what it is given.
type countedWriter struct {
	*machine
	to *bytes.Buffer
}

func (w *countedWriter) Write(p []byte) (int, error) {
	if err := cmp.Or(w.call.Err(), w.call.Reserve(int64(len(p)))); err != nil {
		return 0, err
	}
	return w.to.Write(p)
}

// replaceFile writes beside the file and renames, so that a failure loses nothing.
func replaceFile(c *command.Call, name string, data []byte) error {
	full, err := workspace.Resolve(c.FS, c.Path(name))
	if err != nil {
		return err
	}
	info, err := c.FS.Stat(full)
	if err != nil {
		return err
	}
	draft := path.Join(path.Dir(full), "yq"+rand.Text()[:10])
	f, err := c.FS.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err = cmp.Or(err, f.Chmod(info.Mode()), f.Close()); err == nil {
		err = c.FS.Rename(draft, full)
	}
	if err != nil {
		_ = c.FS.Remove(draft)
	}
	return err
}

// environmentValue is env(NAME), which is parsed, or strenv(NAME).
func (c *compiler) environmentValue(name string, parsed bool) *filter {
	text := validText([]byte(c.call.Getenv(strings.Trim(name, `"`))))
	if !parsed {
		return constant(text)
	}
	return computed(func(*env, any) (any, error) {
		if text == "" {
			return nil, throw("value for env variable '%s' not provided in env()", name)
		}
		return c.fromYAML(text)
	})
}

func (m *machine) addYAMLNatives(natives map[string]native) {
	natives["to_yaml/0"] = func(in any, _ []any) (any, error) { return m.toYAML(in, 2) }
	natives["from_yaml/0"] = func(in any, _ []any) (any, error) { return m.fromYAML(m.toText(in)) }
	natives["document_index/0"] = func(any, []any) (any, error) { return float64(max(m.inputs.count-1, 0)), nil }
	natives["load/1"] = func(_ any, args []any) (any, error) {
		data, err := m.call.ReadFile(m.toText(args[0]))
		if err != nil {
			return nil, throw("%s", command.Describe(err))
		}
		return m.fromYAML(string(data))
	}
}
