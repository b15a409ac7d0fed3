package textcmd

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

func expandTool() tool {
	return tool{name: "expand", flags: "i|initial t|tabs=", run: expand, modernise: digitsMean("-t"), help: `[OPTION]... [FILE]...
Turn tabs into spaces.
  -t, --tabs=N|LIST  tab stops every N columns, or at these; a last /N or +N goes on from there
  -i, --initial      only at the start of a line
`}
}

func unexpandTool() tool {
	return tool{name: "unexpand", flags: "a|all first-only t|tabs=", run: unexpand, help: `[OPTION]... [FILE]...
Turn the blanks at the start of each line into tabs.
  -a, --all          other blanks too
  -t, --tabs=N|LIST  tab stops every N columns, or at these; it implies -a
      --first-only   undo -a
`, modernise: func(args []string) []string {
		modern := digitsMean("-t")(args)
		if !slices.Equal(args, modern) && !slices.Contains(args, "-a") {
			return append([]string{"--first-only"}, modern...)
		}
		return modern
	}}
}

// tabStops is a list of columns, and after it one in every so many from an origin.
type tabStops struct {
	list          []int
	every, origin int
}

func (j *job) tabStops() (t tabStops, err error) {
	for _, item := range strings.Fields(strings.ReplaceAll(strings.Join(j.Values("t"), ","), ",", " ")) {
		n, rest := leadingNumber(strings.TrimLeft(item, "/+"))
		switch last := slices.Max(append([]int{0}, t.list[max(len(t.list)-1, 0):]...)); {
		case n < 0 || rest != "" || t.every > 0:
			return t, fmt.Errorf("tab size contains invalid character(s): ‘%s’", item)
		case n == 0:
			return t, errors.New("tab size cannot be 0")
		case n == huge:
			return t, fmt.Errorf("tab stop is too large ‘%s’", item)
		case item[0] == '+':
			t.every, t.origin = n, last
		case item[0] == '/':
			t.every = n
		case n <= last:
			return t, errors.New("tab sizes must be ascending")
		default:
			t.list = append(t.list, n)
		}
	}
	if t.every == 0 && len(t.list) < 2 {
		t = tabStops{every: append(t.list, 8)[0]}
	}
	return t, nil
}

// after returns the next stop. Past the last one it is the next column, and found is false.
func (t tabStops) after(column int) (stop int, found bool) {
	if i, _ := slices.BinarySearch(t.list, column+1); i < len(t.list) {
		return t.list[i], true
	} else if t.every == 0 {
		return column + 1, false
	}
	return column + t.every - (column-t.origin)%t.every, true
}

func expand(j *job) error {
	stops, err := j.tabStops()
	if err != nil {
		return err
	}
	column, converting, everywhere := 0, true, !j.Has("i")
	return j.eachBlock(func(p []byte) error {
		for _, b := range p {
			switch {
			case b == '\n':
				column, converting = 0, true
			case !converting:
			case b == '\t':
				stop, _ := stops.after(column)
				j.out.repeat(' ', stop-column-1)
				column, b = stop, ' '
			case b == '\b':
				column, converting = max(column-1, 0), everywhere
			default:
				column, converting = column+1, everywhere || b == ' '
			}
			j.out.char(b)
		}
		return nil
	})
}

func unexpand(j *job) error {
	stops, err := j.tabStops()
	if err != nil {
		return err
	}
	everywhere := j.Has("a", "t") && !j.Has("first-only")
	return j.eachLine(func(line []byte, terminated bool) error {
		// The blanks from written up to at are not printed yet, as they may still become a tab.
		at, written := 0, 0
		for column := 0; at < len(line); at++ {
			b := line[at]
			if !isBlank(b) {
				if !everywhere {
					break
				}
				if column++; b == '\b' {
					column = max(column-2, 0)
				}
				j.out.put(line[written : at+1])
				written = at + 1
				continue
			}
			stop, found := stops.after(column)
			if !found {
				break
			}
			if column++; b == '\t' {
				column = stop
			}
			if column < stop {
				continue
			}
			// A single space between words stays one.
			_, more := stops.after(column)
			if b == '\t' || at == 0 || isBlank(line[at-1]) || more && at+1 < len(line) && isBlank(line[at+1]) {
				j.out.char('\t')
				written = at + 1
			}
		}
		if j.out.put(line[written:]); terminated {
			j.out.char('\n')
		}
		return nil
	})
}
