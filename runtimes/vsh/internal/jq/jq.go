// Package jq has jq. Filters are parsed by gojq, and run here: gojq's own
// machine loses the order of keys, and nothing bounds its memory or its stack.
package jq

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/guard"
)

// Commands returns jq.
func Commands() []command.Command {
	return []command.Command{{Name: "jq", Help: jqHelp, Run: jq, FailureCode: 2}}
}

const jqHelp = `Usage: jq [OPTION]... FILTER [FILE]...
Run a filter on each JSON value of the input.
  -n, -s, -R         take null, all values as an array, or lines as the input
  -r, -j             print strings bare; -j adds no newline, --raw-output0 a NUL
  -c, --tab, --indent NUM, -S, -a, -C, -M
  -e                 exit with 1 if the last output is false or null, and 4 if there is none
  -f FILE            read the filter from a file
  --arg NAME TEXT, --argjson NAME JSON, --slurpfile NAME FILE, --rawfile NAME FILE
  --args, --jsonargs take the other operands as $ARGS.positional
  --seq, --stream, --unbuffered
`

const jqFlags = "n|null-input s|slurp R|raw-input r|raw-output j|join-output raw-output0 c|compact-output tab indent= S|sort-keys a|ascii-output " +
	"C|color-output M|monochrome-output e|exit-status f|from-file seq stream unbuffered b|binary V|version h|help"

// The exit codes of jq.
const (
	exitFalse   = command.Exit(1)
	exitInput   = command.Exit(2)
	exitCompile = command.Exit(3)
	exitNothing = command.Exit(4) // also for input that is not JSON
	exitError   = command.Exit(5)
)

// job is one run of jq.
type job struct {
	compiler
	out        encoder
	named      *object
	positional []any
	print      func(v any) error
	nullInput  bool
	// last is the exit code for -e, and failure that of the last input.
	last, failure error
}

// perform runs a command's body, and turns an abort back into an error.
func perform(c *command.Call, body func(*job) error) (err error) {
	m := &machine{call: c, memory: memory{wholes: map[*any][]any{}}}
	j := &job{compiler: compiler{machine: m, library: map[string]*scope{}}, out: encoder{machine: m, to: c.Stdout}, named: &object{}, last: exitNothing}
	m.inputs = &inputs{machine: m, beforeRead: j.out.flush}
	defer m.Watch(c, m.countHeld)()
	m.hold(j.named)
	m.hold(&j.positional)
	defer func() {
		m.inputs.close()
		if reason := recover(); reason != nil {
			aborted, ok := reason.(guard.Abort)
			if !ok {
				panic(reason)
			}
			err = aborted.Err
		}
		if err = cmp.Or(j.out.flush(), err); c.Err() != nil {
			err = c.Err()
		} else if fault, ok := errors.AsType[compileError](err); ok {
			c.Warnf("error: %v\njq: 1 compile error", fault)
			err = exitCompile
		} else if caught, ok := errors.AsType[thrown](err); ok {
			err = fmt.Errorf("%v", caught.value)
		}
	}()
	return body(j)
}

// arguments takes out the options that getopt cannot read, and parses the rest.
func (j *job) arguments(specification string) (command.Flags, error) {
	var options, operands []string
	args, kind, ended := j.call.Args[1:], "", false
	for ; len(args) > 0; args = args[1:] {
		arg := args[0]
		switch {
		case ended || len(arg) < 2 || arg[0] != '-' || arg[1] != '-' && !isLetter(arg[1]):
			if kind == "" || len(operands) == 0 {
				operands = append(operands, arg)
			} else if v, err := j.argument(kind, arg); err != nil {
				return command.Flags{}, err
			} else {
				j.positional = append(j.positional, v)
			}
		case arg == "--":
			ended = true
		case arg == "--args" || arg == "--jsonargs":
			kind = arg
		case arg == "--arg" || arg == "--argjson" || arg == "--slurpfile" || arg == "--rawfile":
			if len(args) < 3 {
				return command.Flags{}, fmt.Errorf("%s takes two parameters (e.g. %s varname value)", arg, arg)
			}
			v, err := j.argument(arg, args[2])
			if err != nil {
				return command.Flags{}, err
			}
			j.named.put(args[1], v)
			args = args[2:]
		default:
			options = append(options, arg)
			if _, err := command.ParseFlags(specification, args[:1]); err != nil && len(args) > 1 { // it may lack its value
				options, args = append(options, args[1]), args[1:]
			}
		}
	}
	return command.ParseFlags(specification, append(append(options, "--"), operands...))
}

func isLetter(b byte) bool { return b|0x20-'a' < 26 }

func (j *job) argument(option, text string) (any, error) {
	switch option {
	case "--argjson", "--jsonargs":
		v, err := j.fromJSON(text)
		if err != nil {
			return nil, fmt.Errorf("invalid JSON text passed to %s", option)
		}
		return v, nil
	case "--slurpfile", "--rawfile":
		file := &inputs{machine: j.machine, names: []string{text}, slurp: true, raw: option == "--rawfile", beforeRead: j.out.flush}
		v, _, err := file.next()
		if file.failed {
			err = exitInput
		}
		return v, err
	}
	return validText([]byte(text)), nil
}

func (j *job) compile(source string) *filter {
	environment := &object{}
	for _, entry := range j.call.Env {
		name, value, _ := strings.Cut(validText([]byte(entry)), "=")
		environment.put(name, value)
	}
	j.natives, j.globals = j.allNatives(), map[string]any{
		"$ENV": environment, "$ARGS": objectOf("positional", j.positional, "named", j.named), "$__loc__": objectOf("file", "<top-level>", "line", 1.0),
	}
	for name, v := range j.named.all() {
		j.globals["$"+name] = v
	}
	return j.program(source)
}

// process runs the filter on each input. An error ends only that input.
func (j *job) process(f *filter) error {
	for first := true; first || !j.nullInput; first = false {
		var in any
		if !j.nullInput {
			v, found, err := j.inputs.next()
			if caught, ok := errors.AsType[thrown](err); ok {
				err := j.out.flush()
				j.call.Warnf("parse error: %v", caught.value)
				return cmp.Or(err, error(exitNothing))
			} else if in = v; !found {
				return err
			}
		}
		j.failure = nil
		mark := j.hold(in)
		show := func(v any) error {
			defer j.release(j.hold(v))
			if j.last = nil; !truthy(v) {
				j.last = exitFalse
			}
			return j.print(v)
		}
		err := f.values(nil, in, show)
		j.release(mark)
		if caught, ok := errors.AsType[thrown](err); ok {
			err = j.report(caught.value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (j *job) report(v any) error {
	err, place, kind := j.out.flush(), "<unknown>", ""
	if j.inputs.name != "" {
		place = fmt.Sprintf("%s:%d", j.inputs.fileName(), j.inputs.line())
	}
	if typeOf(v) != "string" {
		kind = " (not a string)"
	}
	j.call.Warnf("error (at %s)%s: %s", place, kind, j.toText(v))
	j.failure = exitError
	return err
}

// printJSON returns what prints each output, between before and after.
func (j *job) printJSON(raw bool, before, after string) func(any) error {
	return func(v any) error {
		e := &j.out
		if s, ok := v.(string); ok && after == "\x00" && strings.Contains(s, after) {
			return throw("Cannot dump a string containing NUL with --raw-output0 option")
		}
		e.out = append(e.out, before...)
		if s, ok := v.(string); ok && raw && !e.ascii {
			e.raw(s)
		} else {
			e.value(v, 0)
		}
		e.out = append(e.out, after...)
		e.spill()
		return nil
	}
}

func indentation(flags command.Flags) (int, error) {
	value, given := flags.Value("indent")
	if !given {
		return 2, nil
	}
	n, err := strconv.Atoi(strings.TrimPrefix(value, "="))
	if err != nil || n < 0 || n > 7 {
		return 0, errors.New("the indentation must be a number from 0 to 7")
	}
	return n, nil
}

func jq(c *command.Call) error {
	return perform(c, func(j *job) error {
		flags, err := j.arguments(jqFlags)
		if err != nil {
			return err
		} else if asked := flags.Last("V", "h"); asked != "" {
			_, err := io.WriteString(c.Stdout, map[string]string{"V": "jq-1.7 (Sandhost, compatible)\n", "h": jqHelp}[asked])
			return err
		}
		source, names := ".", flags.Operands
		if len(names) > 0 {
			source, names = names[0], names[1:]
		}
		if flags.Has("f") {
			data, err := c.ReadFile(source)
			if source = string(data); err != nil {
				return err
			}
		}
		if j.inputs.names = names; len(names) == 0 {
			j.inputs.names = []string{"-"}
		}
		if err := j.configure(flags); err != nil {
			return err
		}
		f := j.compile(source)
		if flags.Has("stream") && !flags.Has("R") {
			j.inputs.events = j.program("tostream")
		}
		if err = j.process(f); err == nil && j.inputs.failed {
			err = exitInput
		} else if !flags.Has("e") {
			j.last = nil
		}
		return cmp.Or(err, j.failure, j.last)
	})
}

func (j *job) configure(flags command.Flags) error {
	width, err := indentation(flags)
	j.nullInput, j.inputs.raw, j.inputs.slurp = flags.Has("n"), flags.Has("R"), flags.Has("s")
	j.out.style = style{indent: strings.Repeat(" ", width), sorted: flags.Has("S"), ascii: flags.Has("a"), colored: flags.Has("C") && !flags.Has("M")}
	switch flags.Last("c", "tab", "indent") {
	case "c":
		j.out.indent = ""
	case "tab":
		j.out.indent = "\t"
	}
	before, after := "", map[string]string{"": "\n", "raw-output0": "\x00"}[flags.Last("j", "raw-output0")]
	if flags.Has("seq") {
		before = string(rune(recordSeparator))
	}
	j.print = j.printJSON(flags.Has("r", "j", "raw-output0"), before, after)
	return err
}
