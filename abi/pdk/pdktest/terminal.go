package pdktest

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sandhost/sandhost/abi"
)

// terminalToken matches a CSI sequence with its last number and its final
// byte, a control string, another escape code, or one character.
var terminalToken = regexp.MustCompile(`(?s)\x1b\[[ -?]*?(\d*)([@-~])|\x1b[\]PX^_][^\a\x1b]*\a?|\x1b[ -/]*[0-~]?|.`)

// plain is [abi.AsPlain]: text without escape codes, with each line as it was last drawn.
func plain(data []byte) []byte {
	var done []byte
	var line []string // its characters
	cursor := 0
	for _, token := range terminalToken.FindAllStringSubmatch(string(data), -1) {
		char, final := token[0], token[2]
		number, _ := strconv.Atoi(token[1]) // 0 if there is none
		switch count := max(1, number); {
		case char == "\n":
			done, line = append(done, strings.Join(line, "")+"\n"...), nil
		case char == "\r":
			cursor = 0
		case char == "\b", final == "D":
			cursor -= count
		case final == "C":
			cursor += count
		case final == "G":
			cursor = count - 1
		case (final == "K" || final == "J") && number == 0:
			line = line[:cursor]
		case final == "K" || final == "J":
			line = nil
		case char == "\t" || char[0] >= ' ' && char[0] != 0x7f:
			line = slices.Replace(line, cursor, min(cursor+1, len(line)), char)
			cursor++
		}
		cursor = min(max(cursor, 0), len(line))
	}
	return append(done, strings.Join(line, "")...)
}

// screenRender shows the last rows of a terminal's plain text. It does not
// follow a program that moves the cursor between rows.
func screenRender(c *call, args abi.HandleArgs) (abi.Screen, error) {
	p, err := find[*Process](c.host, args.Handle, "process")
	if err != nil {
		return abi.Screen{}, err
	} else if p.Terminal == nil {
		return abi.Screen{}, abi.Errorf(abi.CodeInvalid, "the process has no terminal")
	}
	var rows []string
	for line := range strings.SplitSeq(string(plain(p.logs[0].data)), "\n") {
		if line == "" {
			rows = append(rows, "")
		}
		for row := range slices.Chunk([]rune(line), p.Terminal.Cols) {
			rows = append(rows, strings.TrimRight(string(row), " "))
		}
	}
	return abi.Screen{Text: strings.TrimRight(strings.Join(rows[max(0, len(rows)-p.Terminal.Rows):], "\n"), "\n")}, nil
}
