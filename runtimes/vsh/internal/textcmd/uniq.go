package textcmd

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
)

func uniqTool() tool {
	return tool{name: "uniq", flags: "c|count d|repeated D all-repeated=? group=? u|unique i|ignore-case f|skip-fields= s|skip-chars= w|check-chars= zero-terminated|z", run: uniq, modernise: digitsMean("-f"), help: `[OPTION]... [INPUT [OUTPUT]]
Print one of each run of equal lines.
  -c, --count            with its length
  -d, --repeated         only runs of several lines
  -D, --all-repeated[=none|prepend|separate]  all lines of such runs
      --group[=separate|prepend|append|both]  all lines, with an empty one around each run
  -u, --unique           only runs of one line
  -i, --ignore-case
  -f, --skip-fields=N    -s, --skip-chars=N    -w, --check-chars=N
  -z, --zero-terminated  lines end in NUL
`}
}

// uniqKey returns a function that picks the part of a line that is compared.
func (j *job) uniqKey() (func([]byte) []byte, error) {
	fields, err1 := j.intOr("f", 0, 0, "number of fields to skip")
	skip, err2 := j.intOr("s", 0, 0, "number of bytes to skip")
	width, err3 := j.intOr("w", huge, 0, "number of bytes to compare")
	return func(line []byte) []byte {
		at := 0
		for n := 0; n < fields && at < len(line); n++ {
			at = skipField(line, at)
		}
		line = line[min(at+skip, len(line)):]
		return line[:min(width, len(line))]
	}, cmp.Or(err1, err2, err3)
}

func uniq(j *job) (err error) {
	key, err := j.uniqKey()
	if err = cmp.Or(err, j.atMostOperands(2)); err != nil {
		return err
	}
	counted, all, grouped, fold := j.Has("c"), j.Has("D", "all-repeated"), j.Has("group"), j.Has("i")
	singles, repeats := !all && !j.Has("d"), !j.Has("u")
	gaps := j.valueOr("all-repeated", "")
	if grouped {
		gaps = cmp.Or(j.valueOr("group", ""), "separate")
	}
	switch {
	case !slices.Contains([]string{"", "none", "prepend", "separate", "append", "both"}, gaps):
		return fmt.Errorf("invalid argument ‘%s’; see --help", gaps)
	case grouped && (all || j.Has("c", "d", "u")):
		return errors.New("--group is mutually exclusive with -c/-d/-D/-u")
	case all && counted:
		return errors.New("printing all duplicated lines and repeat counts is meaningless")
	}
	in, err := j.open(j.names()[0])
	if err != nil {
		return err
	}
	defer in.close()
	if len(j.Operands) == 2 && j.Operands[1] != "-" {
		finish, failure := j.redirect(j.Operands[1])
		if failure != nil {
			return failure
		}
		defer func() { err = finish(err) }()
	}
	var held, heldKey []byte
	var run, runsShown int64
	openRun := func() {
		if gaps == "prepend" || gaps == "both" || runsShown > 0 && gaps != "" && gaps != "none" {
			j.out.char(j.eol)
		}
		runsShown++
	}
	// Without a reason to wait for the end of a run, its line is printed at once.
	eager := singles && repeats && !counted
	closeRun := func() {
		if !eager && (run == 1 && singles || run > 1 && repeats) {
			if counted {
				j.out.number(run, 7)
				j.out.char(' ')
			}
			j.out.line(held, j.eol)
		}
	}
	err = in.eachLine(func(line []byte, _ bool) (err error) {
		k := key(line)
		same := run > 0 && (bytes.Equal(k, heldKey) || fold && compareFolded(k, heldKey) == 0)
		if !same {
			closeRun()
			run = 0
		}
		if run++; run == 1 && grouped || run == 2 && all {
			openRun()
		}
		if grouped || eager && !same {
			j.out.line(line, j.eol)
		} else if all && same {
			j.out.line(held, j.eol)
		}
		if !same || all {
			held, err = j.keep(held, line)
			heldKey = key(held)
		}
		return err
	})
	if closeRun(); runsShown > 0 && (gaps == "append" || gaps == "both") {
		j.out.char(j.eol)
	}
	return err
}
