package grep

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/regex"
)

// patterns takes them from -e and -f, or else from the first operand.
func patterns(c *command.Call, flags *command.Flags, split bool) (list []string, err error) {
	given := flags.Values("e")
	if !flags.Has("e", "f") {
		if len(flags.Operands) == 0 {
			return nil, errors.New("no pattern is given; see --help")
		}
		given, flags.Operands = flags.Operands[:1], flags.Operands[1:]
	}
	if list = given; split && len(given) > 0 {
		list = strings.Split(strings.Join(given, "\n"), "\n")
	}
	for _, name := range flags.Values("f") {
		data, err := c.ReadFile(name)
		if err != nil {
			return nil, err
		}
		for text := range strings.Lines(regex.View(data)) {
			if err := c.Reserve(32); err != nil {
				return nil, err
			}
			list = append(list, strings.TrimSuffix(text, "\n"))
		}
	}
	return list, nil
}

// readCounts reads the options for context and -m.
func (s *searcher) readCounts(flags command.Flags) error {
	for _, option := range []struct {
		name string
		into *int
	}{{"C", &s.before}, {"C", &s.after}, {"B", &s.before}, {"A", &s.after}, {"m", &s.max}, {"M", &s.maxColumns}} {
		if value, given := flags.Value(option.name); given {
			n, err := strconv.Atoi(value)
			if err != nil || n < 0 && option.name != "m" {
				return fmt.Errorf("%s: invalid number for -%s", value, option.name)
			}
			*option.into = min(n, 1<<30)
		}
	}
	if s.report != reportLines {
		s.before, s.after = 0, 0
	} else if s.before+s.after > 0 || flags.Has("A", "B", "C") && !s.ripgrep {
		s.separator = new("--")
		if value, given := flags.Value("separator"); given {
			s.separator = &value
		}
		if flags.Has("no-separator") {
			s.separator = nil
		}
	}
	return nil
}
