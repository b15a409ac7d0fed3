package textcmd

import (
	"fmt"
	"strings"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
)

func pasteTool() tool {
	return tool{name: "paste", flags: "d|delimiters= s|serial zero-terminated|z", run: paste, help: `[OPTION]... [FILE]...
Print the lines of files side by side.
  -d, --delimiters=LIST  use these bytes in turn, in place of a tab; \0 is none
  -s, --serial           join the lines of each file instead
  -z, --zero-terminated  lines end in NUL
`}
}

func parseDelimiters(list string) (delimiters []string, err error) {
	for i := 0; i < len(list); i++ {
		next := list[i : i+1]
		if next == `\` {
			if i++; i == len(list) {
				return nil, fmt.Errorf("delimiter list ends with an unescaped backslash: %s", list)
			}
			if next = list[i : i+1]; next == "0" {
				next = ""
			} else if at := strings.Index("bfnrtv", next); at >= 0 {
				next = "\b\f\n\r\t\v"[at : at+1]
			}
		}
		delimiters = append(delimiters, next)
	}
	if delimiters == nil {
		return []string{""}, nil
	}
	return delimiters, nil
}

func paste(j *job) error {
	delimiters, err := parseDelimiters(j.valueOr("d", "\t"))
	if err != nil {
		return err
	}
	if j.Has("s") {
		return j.eachInput(func(in *input) error {
			defer j.out.char(j.eol)
			n := 0
			return in.eachLine(func(line []byte, _ bool) error {
				if n++; n > 1 {
					j.out.text(delimiters[(n-2)%len(delimiters)])
				}
				j.out.put(line)
				return nil
			})
		})
	}
	var columns []*command.Lines
	var stdin *command.Lines // every - takes its turn at the same lines
	for _, name := range j.names() {
		in, err := j.open(name)
		if err != nil {
			return err
		}
		defer in.close()
		lines := in.lines()
		if name == "-" && stdin == nil {
			stdin = lines
		} else if name == "-" {
			lines = stdin
		}
		columns = append(columns, lines)
	}
	for {
		// Delimiters wait until some file proves to have a line left.
		printed, found := 0, false
		delimitUpTo := func(column int) {
			for ; printed < column; printed++ {
				j.out.text(delimiters[printed%len(delimiters)])
			}
		}
		for i, lines := range columns {
			if line, _, err := lines.Next(); err == nil {
				delimitUpTo(i)
				j.out.put(line)
				found = true
			} else if unlessEOF(err) != nil {
				return err
			}
		}
		if !found {
			return nil
		}
		delimitUpTo(len(columns) - 1)
		j.out.char(j.eol)
	}
}
