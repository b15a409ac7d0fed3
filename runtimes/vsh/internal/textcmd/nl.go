package textcmd

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/regex"
)

func nlTool() tool {
	return tool{name: "nl", run: nl, flags: "b|body-numbering= h|header-numbering= f|footer-numbering= d|section-delimiter= i|line-increment= l|join-blank-lines= " +
		"n|number-format= p|no-renumber s|number-separator= v|starting-line-number= w|number-width=", help: `[OPTION]... [FILE]...
Number lines. A STYLE is a (all), t (not empty), n (none) or pREGEX.
  -b, --body-numbering=STYLE   -h, --header-numbering=STYLE   -f, --footer-numbering=STYLE
  -n, --number-format=ln|rn|rz -w, --number-width=N           -s, --number-separator=S
  -v, --starting-line-number=N -i, --line-increment=N         -l, --join-blank-lines=N
  -d, --section-delimiter=CC   -p, --no-renumber
`}
}

// numbering returns a function that says whether a style numbers a line.
func (j *job) numbering(style string, joined int) (func(line []byte) (bool, error), error) {
	blanks := 0
	switch {
	case style == "a":
		return func(line []byte) (bool, error) {
			if blanks++; len(line) > 0 || blanks >= joined {
				blanks = 0
			}
			return blanks == 0, nil
		}, nil
	case style == "t" || style == "n":
		return func(line []byte) (bool, error) { return style == "t" && len(line) > 0, nil }, nil
	case strings.HasPrefix(style, "p"):
		re, err := regex.Compile(j.Context, style[1:], regex.Options{Syntax: regex.Basic, Reserve: j.Reserve})
		return func(line []byte) (bool, error) { return re.Match(regex.View(line)) }, err
	}
	return nil, fmt.Errorf("invalid numbering style: ‘%s’", style)
}

func nl(j *job) error {
	first, err1 := j.intOr("v", 1, -huge, "starting line number")
	step, err2 := j.intOr("i", 1, -huge, "line number increment")
	width, err3 := j.intOr("w", 6, 1, "line number field width")
	joined, err4 := j.intOr("l", 1, 1, "line number of blank lines")
	header, err5 := j.numbering(j.valueOr("h", "n"), joined)
	body, err6 := j.numbering(j.valueOr("b", "t"), joined)
	footer, err7 := j.numbering(j.valueOr("f", "n"), joined)
	if err := cmp.Or(err1, err2, err3, err4, err5, err6, err7); err != nil {
		return err
	}
	format, separator, mark := j.valueOr("n", "rn"), j.valueOr("s", "\t"), j.valueOr("d", `\:`)
	if format != "ln" && format != "rn" && format != "rz" {
		return fmt.Errorf("invalid line numbering format: ‘%s’", format)
	}
	if len(mark) == 1 {
		mark += ":"
	}
	sections := map[string]func([]byte) (bool, error){mark: footer, mark + mark: body, mark + mark + mark: header}
	numbers, number := body, first
	var room [24]byte
	return j.eachLine(func(line []byte, _ bool) error {
		if len(line) > 0 && len(line) <= 3*len(mark) && sections[string(line)] != nil {
			if numbers = sections[string(line)]; !j.Has("p") {
				number = first
			}
			j.out.char('\n')
			return nil
		}
		numbered, err := numbers(line)
		if !numbered {
			j.out.repeat(' ', width+len(separator))
			j.out.line(line, '\n')
			return err
		}
		digits := strconv.AppendInt(room[:0], int64(number), 10)
		switch spare := width - len(digits); format {
		case "ln":
			j.out.buf = append(j.out.buf, digits...)
			j.out.repeat(' ', spare)
		case "rz":
			if number < 0 {
				j.out.char('-')
				digits = digits[1:]
			}
			j.out.repeat('0', spare)
			j.out.buf = append(j.out.buf, digits...)
		default:
			j.out.number(int64(number), width)
		}
		number += step
		j.out.text(separator)
		j.out.line(line, '\n')
		return nil
	})
}
