package textcmd

import (
	"cmp"
	"errors"
	"fmt"
)

func stringsTool() tool {
	return tool{name: "strings", flags: "a|all f|print-file-name n|bytes= t|radix= o e|encoding= w|include-all-whitespace s|output-separator=", run: printableRuns, modernise: digitsMean("-n"), help: `[OPTION]... [FILE]...
Print the runs of printable characters in files.
  -n, --bytes=N          those of at least N, in place of 4
  -t, --radix=d|o|x      with their offsets
  -f, --print-file-name  with the file's name
  -e, --encoding=E       s: 7 bits, S: 8 bits, l or b: 16 bits, L or B: 32 bits
  -w, --include-all-whitespace   -s, --output-separator=S   -a, --all
`}
}

// character decodes one unit of an encoding. It is 0 unless all bytes but the lowest are.
func character(unit []byte, lowest int) byte {
	for i, b := range unit {
		if i != lowest && b != 0 {
			return 0
		}
	}
	return unit[lowest]
}

func printableRuns(j *job) error {
	shortest, err := j.intOr("n", 4, 1, "minimum string length")
	radix, encoding, ending := j.valueOr("t", ""), j.valueOr("e", "s"), j.valueOr("s", "\n")
	if j.Has("o") {
		radix = cmp.Or(radix, "o")
	}
	size, lowest := map[string]int{"s": 1, "S": 1, "l": 2, "b": 2, "L": 4, "B": 4}[encoding], 0
	switch {
	case err != nil:
		return err
	case radix != "" && radix != "d" && radix != "o" && radix != "x":
		return errors.New("the radix must be d, o or x")
	case size == 0:
		return fmt.Errorf("invalid encoding ‘%s’", encoding)
	case encoding == "b" || encoding == "B":
		lowest = size - 1
	}
	var wanted [256]bool
	for b, spaces := 0, j.Has("w"); b < len(wanted); b++ {
		wanted[b] = isPrint(byte(b)) || b == '\t' || b > 0x7f && encoding == "S" || spaces && b >= '\t' && b <= '\r'
	}
	named := j.Has("f")
	var run []byte
	return j.eachInput(func(in *input) error {
		var unit []byte
		// A run is held only until it is long enough.
		offset, length, name := 0, 0, in.name
		if name == "-" {
			name = "{standard input}"
		}
		endRun := func() {
			if length >= shortest {
				j.out.text(ending)
			}
			run, length = run[:0], 0
		}
		defer endRun()
		return in.eachBlock(func(p []byte) (err error) {
			if run, err = grow(j, run, min(len(p), shortest), 1); err != nil {
				return err
			}
			for _, b := range p {
				if offset++; size > 1 {
					if unit = append(unit, b); len(unit) < size {
						continue
					}
					// After a unit that is no character, the next may start at any byte.
					if b = character(unit, lowest); wanted[b] {
						unit = unit[:0]
					} else {
						unit = unit[:copy(unit, unit[1:])]
					}
				}
				if !wanted[b] {
					endRun()
				} else if length++; length > shortest {
					j.out.char(b)
				} else if run = append(run, b); length == shortest {
					if named {
						j.out.text(name + ": ")
					}
					if radix != "" {
						j.out.printf("%7"+radix+" ", offset-length*size)
					}
					j.out.put(run)
				}
			}
			return nil
		})
	})
}
