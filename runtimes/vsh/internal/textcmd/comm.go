package textcmd

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
)

func commTool() tool {
	return tool{name: "comm", flags: "1 2 3 check-order nocheck-order output-delimiter= total zero-terminated|z", run: comm, help: `[OPTION]... FILE1 FILE2
Print the lines of two sorted files in three columns: only in the first, only in the second, in both.
  -1, -2, -3              leave out that column
      --output-delimiter=S
      --total             end with the counts
      --check-order, --nocheck-order
  -z, --zero-terminated   lines end in NUL
`}
}

// pair is the two sorted files of comm or join.
type pair struct {
	*job
	inputs [2]*input
	lines  [2]*command.Lines
	// Disorder matters only once a line has had no partner, unless an option says otherwise.
	unpaired   bool
	disordered [2]bool
	checking   string
}

func (j *job) openPair() (*pair, error) {
	switch {
	case len(j.Operands) == 0:
		return nil, errors.New("missing operand")
	case len(j.Operands) == 1:
		return nil, fmt.Errorf("missing operand after ‘%s’", j.Operands[0])
	case len(j.Operands) > 2:
		return nil, j.atMostOperands(2)
	case j.Operands[0] == "-" && j.Operands[1] == "-":
		return nil, errors.New("both files cannot be standard input")
	}
	p := &pair{job: j, checking: j.Last("check-order", "nocheck-order")}
	for side, name := range j.Operands {
		in, err := j.open(name)
		if err != nil {
			p.close()
			return nil, err
		}
		p.inputs[side], p.lines[side] = in, in.lines()
	}
	return p, nil
}

func (p *pair) close() {
	for _, in := range p.inputs {
		if in != nil {
			in.close()
		}
	}
}

func (p *pair) checks(side int) bool {
	return !p.disordered[side] && (p.checking == "check-order" || p.checking == "" && p.unpaired)
}

// disorder reports a line that is out of order. It returns an error if that ends the command.
func (p *pair) disorder(side int, format string, args ...any) error {
	p.fail(format, args...)
	if p.disordered[side] = true; p.checking != "" {
		return command.Exit(1)
	}
	return nil
}

func (p *pair) verdict() error {
	if p.disordered[0] || p.disordered[1] {
		return errors.New("input is not in sorted order")
	}
	return nil
}

func comm(j *job) error {
	p, err := j.openPair()
	if err != nil {
		return err
	}
	defer p.close()
	var current, previous [2][]byte
	var more [2]bool
	advance := func(side int) error {
		line, _, err := p.lines[side].Next()
		if more[side] = err == nil; more[side] {
			previous[side], current[side] = current[side], previous[side]
			current[side], err = j.keep(current[side], line)
		}
		if err = unlessEOF(err); err == nil && p.checks(side) && bytes.Compare(previous[side], current[side]) > 0 {
			return p.disorder(side, "file %d is not in sorted order", side+1)
		}
		return err
	}
	delimiter := cmp.Or(j.valueOr("output-delimiter", "\t"), "\x00")
	shown := [...]bool{!j.Has("1"), !j.Has("2"), !j.Has("3")}
	var counts [3]int
	for err = cmp.Or(advance(0), advance(1)); err == nil && (more[0] || more[1]); {
		column, order := 2, bytes.Compare(current[0], current[1])
		if !more[1] || more[0] && order < 0 {
			column, p.unpaired = 0, true
		} else if !more[0] || order > 0 {
			column, p.unpaired = 1, true
		}
		if counts[column]++; shown[column] {
			for _, before := range shown[:column] {
				if before {
					j.out.text(delimiter)
				}
			}
			j.out.line(current[column%2], j.eol)
		}
		if column != 1 {
			err = advance(0)
		}
		if column != 0 && err == nil {
			err = advance(1)
		}
	}
	if err == nil && j.Has("total") {
		j.out.printf("%[1]d%[4]s%[2]d%[4]s%[3]d%[4]stotal%[5]c", counts[0], counts[1], counts[2], delimiter, j.eol)
	}
	return cmp.Or(err, p.verdict())
}
