package textcmd

import (
	"bytes"
	"cmp"
	"unicode/utf8"
)

func tacTool() tool {
	return tool{name: "tac", flags: "b|before s|separator=", run: tac, help: `[OPTION]... [FILE]...
Print the lines of each file, the last first.
  -s, --separator=S  what ends a line
  -b, --before       the separator starts a line instead
`}
}

func tac(j *job) error {
	separator, before := []byte(cmp.Or(j.valueOr("s", "\n"), "\x00")), j.Has("b")
	var text []byte
	return j.eachInputSaying("failed to open '%s' for reading: %s", func(in *input) (err error) {
		if text, err = in.slurp(text[:0]); err != nil {
			return err
		}
		end := len(text)
		for at := bytes.LastIndex(text, separator); at >= 0 && j.out.err == nil; at = bytes.LastIndex(text[:at], separator) {
			start := at
			if !before {
				start += len(separator)
			}
			j.out.put(text[start:end])
			end = start
		}
		j.out.put(text[:end])
		return nil
	})
}

func revTool() tool {
	return tool{name: "rev", run: rev, help: "[FILE]...\nReverse the characters of each line.\n"}
}

func rev(j *job) error {
	var reversed []byte
	return j.eachLine(func(line []byte, terminated bool) (err error) {
		if reversed, err = j.keep(reversed, line); err != nil {
			return err
		}
		for at, end := 0, len(line); end > 0; {
			size := 1
			if reversed[end-1] = line[at]; line[at] >= utf8.RuneSelf {
				_, size = utf8.DecodeRune(line[at:])
				copy(reversed[end-size:end], line[at:])
			}
			at, end = at+size, end-size
		}
		if j.out.put(reversed); terminated {
			j.out.char('\n')
		}
		return nil
	})
}
