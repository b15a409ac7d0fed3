package textcmd

import "bytes"

func foldTool() tool {
	return tool{name: "fold", flags: "b|bytes s|spaces w|width=", run: fold, modernise: digitsMean("-w"), help: `[OPTION]... [FILE]...
Break long lines.
  -w, --width=N  at N columns, in place of 80
  -s, --spaces   after a blank, if there is one
  -b, --bytes    count a tab, backspace or carriage return as one column
`}
}

func fold(j *job) error {
	width, err := j.intOr("w", 80, 1, "number of columns")
	if err != nil {
		return err
	}
	plain, atSpaces := j.Has("b"), j.Has("s")
	return j.eachLine(func(line []byte, terminated bool) error {
		for at, column := 0, 0; at < len(line) && j.out.err == nil; at++ {
			switch b := line[at]; {
			case plain || b > '\r':
				column++
			case b == '\t':
				column += 8 - column%8
			case b == '\b':
				column = max(column-1, 0)
			case b == '\r':
				column = 0
			default:
				column++
			}
			if column <= width || at == 0 {
				continue
			}
			if atSpaces {
				if blank := bytes.LastIndexAny(line[:at], " \t"); blank >= 0 {
					at = blank + 1
				}
			}
			j.out.line(line[:at], '\n')
			line, at, column = line[at:], -1, 0
		}
		if j.out.put(line); terminated {
			j.out.char('\n')
		}
		return nil
	})
}
