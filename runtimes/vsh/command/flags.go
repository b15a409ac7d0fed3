package command

import (
	"fmt"
	"slices"
	"strings"
)

// Flag is one option of a command line.
type Flag struct {
	// Name is the first that the specification gives it.
	Name, Value string
}

// Flags is a parsed command line.
type Flags struct {
	// List holds the options in the order in which they were given.
	List     []Flag
	Operands []string
}

// Has reports whether any of the options was given.
func (f Flags) Has(names ...string) bool { return f.Last(names...) != "" }

// Last returns which of the options was given last, or "".
func (f Flags) Last(names ...string) string {
	for _, flag := range slices.Backward(f.List) {
		if slices.Contains(names, flag.Name) {
			return flag.Name
		}
	}
	return ""
}

// Value returns an option's last value.
func (f Flags) Value(name string) (value string, given bool) {
	for _, flag := range slices.Backward(f.List) {
		if flag.Name == name {
			return flag.Value, true
		}
	}
	return "", false
}

// Values returns all of an option's values.
func (f Flags) Values(name string) (values []string) {
	for _, flag := range f.List {
		if flag.Name == name {
			values = append(values, flag.Value)
		}
	}
	return values
}

// ParseFlags parses arguments as getopt_long does. The specification lists
// options, apart by spaces: "n|lines= q|quiet|silent color=?". A final "=" asks
// for a value, and "=?" allows one that is attached. With "+" as the first
// entry, options end at the first operand.
func ParseFlags(specification string, args []string) (f Flags, err error) {
	for len(args) > 0 && err == nil {
		arg := args[0]
		switch args = args[1:]; {
		case arg == "--":
			f.Operands, args = append(f.Operands, args...), nil
		case len(arg) < 2 || arg[0] != '-':
			if f.Operands = append(f.Operands, arg); strings.HasPrefix(specification, "+ ") {
				f.Operands, args = append(f.Operands, args...), nil
			}
		case arg[1] == '-':
			args, err = f.long(specification, arg[2:], args)
		default:
			args, err = f.short(specification, arg[1:], args)
		}
	}
	return f, err
}

func (f *Flags) long(specification, arg string, rest []string) ([]string, error) {
	given, value, attached := strings.Cut(arg, "=")
	name, takes, matches := findOption(specification, func(n string) bool { return len(n) > 1 && n == given })
	if matches == 0 {
		name, takes, matches = findOption(specification, func(n string) bool { return len(n) > 1 && strings.HasPrefix(n, given) })
	}
	switch {
	case matches == 0:
		return nil, fmt.Errorf("the option '--%s' is not supported; see --help", given)
	case matches > 1:
		return nil, fmt.Errorf("option '--%s' is ambiguous", given)
	case attached && takes == "":
		return nil, fmt.Errorf("option '--%s' doesn't allow an argument", given)
	case !attached && takes == "=":
		if len(rest) == 0 {
			return nil, fmt.Errorf("option '--%s' requires an argument", given)
		}
		value, rest = rest[0], rest[1:]
	}
	f.List = append(f.List, Flag{name, value})
	return rest, nil
}

func (f *Flags) short(specification, letters string, rest []string) ([]string, error) {
	for letters != "" {
		letter, value := letters[:1], ""
		letters = letters[1:]
		name, takes, matches := findOption(specification, func(n string) bool { return n == letter && n != "+" })
		switch {
		case matches == 0:
			return nil, fmt.Errorf("the option '-%s' is not supported; see --help", letter)
		case takes != "" && letters != "":
			value, letters = letters, ""
		case takes == "=" && len(rest) == 0:
			return nil, fmt.Errorf("option requires an argument -- '%s'", letter)
		case takes == "=":
			value, rest = rest[0], rest[1:]
		}
		f.List = append(f.List, Flag{name, value})
	}
	return rest, nil
}

func findOption(specification string, match func(name string) bool) (name, takes string, matches int) {
	for entry := range strings.FieldsSeq(specification) {
		names := strings.TrimRight(entry, "=?")
		for candidate := range strings.SplitSeq(names, "|") {
			if match(candidate) {
				name, _, _ = strings.Cut(names, "|")
				takes, matches = entry[len(names):], matches+1
				break
			}
		}
	}
	return name, takes, matches
}
