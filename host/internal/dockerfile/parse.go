package dockerfile

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/parser"
	"github.com/moby/buildkit/frontend/dockerfile/shell"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/image"
)

const (
	maxDockerfileBytes = 1 << 20
	maxInstructions    = 2000
)

// file is a Dockerfile whose syntax is right. Its variables are not expanded yet.
type file struct {
	lexer *shell.Lex
	// globals are the ARG instructions before the first FROM.
	globals []*instruction
	stages  []*stage
}

// stage is a FROM instruction, with the instructions that follow it.
type stage struct {
	name string // in lower case; "" if it has none
	from *instruction
	body []*instruction
}

// instruction is one instruction of a Dockerfile.
type instruction struct {
	keyword string // in upper case
	line    int
	// text is the instruction as it was written, shortened to one line.
	text     string
	flags    map[string][]string
	args     []string
	isJSON   bool
	heredocs []parser.Heredoc
}

// grammar has the flags and the least number of arguments of each instruction.
// A flag that ends in "=" needs a value.
var grammar = map[string]struct {
	flags   []string
	minArgs int
}{
	"ADD":         {[]string{"checksum=", "chmod=", "chown=", "exclude=", "keep-git-dir", "link", "unpack"}, 2},
	"ARG":         {nil, 1},
	"CMD":         {nil, 0},
	"COPY":        {[]string{"chmod=", "chown=", "exclude=", "from=", "link", "parents"}, 2},
	"ENTRYPOINT":  {nil, 0},
	"ENV":         {nil, 1},
	"EXPOSE":      {nil, 1},
	"FROM":        {[]string{"platform="}, 1},
	"HEALTHCHECK": {[]string{"interval=", "retries=", "start-interval=", "start-period=", "timeout="}, 1},
	"LABEL":       {nil, 1},
	"MAINTAINER":  {nil, 1},
	"ONBUILD":     {nil, 1},
	"RUN":         {[]string{"device=", "mount=", "network=", "security="}, 1},
	"SHELL":       {nil, 1},
	"STOPSIGNAL":  {nil, 1},
	"USER":        {nil, 1},
	"VOLUME":      {nil, 1},
	"WORKDIR":     {nil, 1},
}

var (
	standardSyntax = regexp.MustCompile(`(^|/)docker/dockerfile(-upstream)?([:@].*)?$`)
	stageName      = regexp.MustCompile(`^[a-z][a-z0-9_.-]*$`)
)

func invalid(format string, args ...any) error { return abi.Errorf(abi.CodeInvalid, format, args...) }

// unsupported refuses a feature of Docker's by its name.
func unsupported(feature, advice string) error {
	return invalid("%s is not supported; %s", feature, advice)
}

// internal keeps an error of the server's from being taken for the Dockerfile's fault.
func internal(err error) error {
	if _, hasStatus := errors.AsType[*image.Error](err); err == nil || hasStatus || abi.CodeOf(err) != "" {
		return err
	}
	return abi.Errorf(abi.CodeIO, "%v", err)
}

// fail names the instruction in an error. An error that has no code is taken for the Dockerfile's fault.
func (in *instruction) fail(err error) error {
	if err == nil {
		return nil
	}
	where := fmt.Sprintf("Dockerfile line %d: %s", in.line, in.text)
	if _, hasStatus := errors.AsType[*image.Error](err); hasStatus {
		return fmt.Errorf("%s: %w", where, err)
	}
	code, message := abi.CodeInvalid, err.Error()
	if coded, ok := errors.AsType[*abi.Error](err); ok {
		code, message = coded.Code, coded.Message
	}
	return abi.Errorf(code, "%s: %s", where, message)
}

// flag returns the value of a flag, or "".
func (in *instruction) flag(name string) string {
	if values := in.flags[name]; len(values) > 0 {
		return values[0]
	}
	return ""
}

// parse reads a Dockerfile.
func parse(text []byte) (*file, error) {
	if bytes.IndexByte(text, 0) >= 0 {
		return nil, invalid("the Dockerfile has NUL bytes, as UTF-16 does; save it as UTF-8")
	}
	// The parser would keep the CRs of a heredoc, which break a script.
	text = bytes.ReplaceAll(bytes.TrimPrefix(text, []byte("\ufeff")), []byte("\r\n"), []byte("\n"))
	if syntax, _, at, ok := parser.DetectSyntax(text); ok && !standardSyntax.MatchString(syntax) {
		directive := instruction{line: 1, text: shorten("# syntax=" + syntax)}
		if len(at) > 0 {
			directive.line = at[0].Start.Line
		}
		return nil, directive.fail(unsupported("a syntax other than docker/dockerfile", "remove the line if this is an ordinary Dockerfile"))
	}
	parsed, err := parser.Parse(bytes.NewReader(text))
	if located, ok := errors.AsType[*parser.LocationError](err); ok && len(located.Locations) > 0 && len(located.Locations[0]) > 0 {
		return nil, invalid("Dockerfile line %d: %v", max(located.Locations[0][0].Start.Line, 1), err)
	} else if err != nil {
		return nil, invalid("the Dockerfile cannot be read: %v", err)
	}
	if len(parsed.AST.Children) > maxInstructions {
		return nil, invalid("the Dockerfile has more than %d instructions, which is the limit", maxInstructions)
	}
	f := &file{lexer: shell.NewLex(parsed.EscapeToken)}
	for _, node := range parsed.AST.Children {
		in := &instruction{
			keyword: strings.ToUpper(node.Value), line: node.StartLine, text: shorten(node.Original),
			isJSON: node.Attributes["json"], heredocs: node.Heredocs,
		}
		for arg := node.Next; arg != nil; arg = arg.Next {
			in.args = append(in.args, arg.Value)
		}
		if err = in.check(node.Flags); err == nil {
			err = f.add(in)
		}
		if err != nil {
			return nil, in.fail(err)
		}
	}
	if len(f.stages) == 0 {
		return nil, invalid("the Dockerfile has no FROM instruction")
	}
	return f, nil
}

// shorten makes one line of an instruction, for progress and errors.
func shorten(text string) string {
	const longest = 160
	short := []rune(strings.Join(strings.Fields(text), " "))
	if len(short) > longest {
		return string(short[:longest]) + "..."
	}
	return string(short)
}

// check holds an instruction to the grammar, and fills in its flags.
func (in *instruction) check(flags []string) error {
	rule, known := grammar[in.keyword]
	if !known {
		return fmt.Errorf("there is no instruction %.40s", in.keyword)
	}
	in.flags = map[string][]string{}
	for _, flag := range flags {
		name, value, hasValue := strings.Cut(strings.TrimPrefix(flag, "--"), "=")
		switch {
		case slices.Contains(rule.flags, name):
			value = strings.ToLower(value)
			if !hasValue {
				value = "true"
			} else if value != "true" && value != "false" {
				return fmt.Errorf("--%s is true or false", name)
			}
		case !slices.Contains(rule.flags, name+"="):
			return fmt.Errorf("%s has no flag --%.40s", in.keyword, name)
		case !hasValue:
			return fmt.Errorf("--%s needs a value, as in --%[1]s=VALUE", name)
		}
		if in.flags[name] != nil && name != "mount" && name != "exclude" && name != "device" {
			return fmt.Errorf("--%s is given twice", name)
		}
		in.flags[name] = append(in.flags[name], value)
	}
	if len(in.args) < rule.minArgs {
		if rule.minArgs == 2 {
			return fmt.Errorf("%s needs a source and a destination", in.keyword)
		}
		return fmt.Errorf("%s needs an argument", in.keyword)
	}
	return nil
}

// add appends an instruction to its stage.
func (f *file) add(in *instruction) error {
	switch {
	case in.keyword == "FROM":
		s := &stage{from: in}
		if len(in.args) == 3 && strings.EqualFold(in.args[1], "AS") {
			s.name = strings.ToLower(in.args[2])
			if !stageName.MatchString(s.name) {
				return errors.New(`the name of a stage starts with a letter, and has only letters, digits, "_", "." and "-"`)
			} else if f.stageNamed(s.name) != nil {
				return fmt.Errorf("an earlier stage is named %s too", s.name)
			}
		} else if len(in.args) != 1 {
			return errors.New("the form is FROM IMAGE, or FROM IMAGE AS NAME")
		}
		f.stages = append(f.stages, s)
	case len(f.stages) > 0:
		last := f.stages[len(f.stages)-1]
		last.body = append(last.body, in)
	case in.keyword == "ARG":
		f.globals = append(f.globals, in)
	default:
		return errors.New("only ARG may come before the first FROM")
	}
	return nil
}

// stageNamed returns nil if no stage has the name.
func (f *file) stageNamed(name string) *stage {
	for _, s := range f.stages {
		if s.name != "" && strings.EqualFold(s.name, name) {
			return s
		}
	}
	return nil
}
