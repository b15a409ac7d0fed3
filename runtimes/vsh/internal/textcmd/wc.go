package textcmd

import (
	"bytes"
	"io"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/cellwidth"
)

func wcTool() tool {
	return tool{name: "wc", flags: "l|lines w|words m|chars c|bytes L|max-line-length files0-from=", run: wc, help: `[OPTION]... [FILE]...
Print the lines, words and bytes of each file.
  -l, --lines   -w, --words   -m, --chars   -c, --bytes
  -L, --max-line-length  the width of the widest line
      --files0-from=F    read the files whose names are in F, each ending in NUL
`}
}

// tally is the counts of wc, with the state that goes from one block to the next.
type tally struct {
	lines, words, chars, bytes, widest int64

	column  int64
	inWord  byte
	partial []byte
}

// The bits of a byte's class. One with neither, such as a control character, leaves inWord as it is.
const wordByte, neutralByte = 1, 2

func wordClasses() (classes [256]byte) {
	for b := range classes {
		switch {
		case b > ' ' && b < 0x7f:
			classes[b] = wordByte
		case b != ' ' && (b < '\t' || b > '\r'):
			classes[b] = neutralByte
		}
	}
	return classes
}

func (t *tally) scan(p []byte, classes *[256]byte, widths bool) {
	if len(t.partial) > 0 {
		p, t.partial = append(t.partial, p...), nil
	}
	for len(p) > 0 {
		i, inWord, words := 0, t.inWord, t.words
		for ; i < len(p) && p[i] < utf8.RuneSelf; i++ {
			class := classes[p[i]]
			words += int64(class &^ inWord & 1)
			inWord = class&1 | class>>1&inWord
		}
		if t.inWord, t.words, t.chars = inWord, words, t.chars+int64(i); widths {
			t.measure(p[:i])
		}
		if p = p[i:]; !utf8.FullRune(p) {
			t.partial = bytes.Clone(p)
			return
		}
		r, size := utf8.DecodeRune(p)
		if p = p[size:]; size == 1 {
			continue
		}
		if t.chars++; widths {
			t.column += int64(cellwidth.Rune(r))
		}
		switch {
		case r < 0xa0 || r == 0x2028 || r == 0x2029:
		case unicode.IsSpace(r) || r == 0x2060:
			t.inWord = 0
		default:
			t.words, t.inWord = t.words+int64(1-t.inWord), 1
		}
	}
}

func (t *tally) measure(ascii []byte) {
	for _, b := range ascii {
		switch {
		case isPrint(b):
			t.column++
		case b == '\t':
			t.column += 8 - t.column%8
		case b == '\n' || b == '\r' || b == '\f':
			t.widest, t.column = max(t.widest, t.column), 0
		}
	}
}

func wc(j *job) error {
	letters := []string{"l", "w", "m", "c", "L"}
	var shown []int
	for i, letter := range letters {
		if j.Has(letter) {
			shown = append(shown, i)
		}
	}
	if shown == nil {
		shown = []int{0, 1, 3}
	}
	list, listed := j.Value("files0-from")
	if listed {
		names, err := j.ReadFile(list)
		if err != nil || len(names) == 0 {
			return err
		}
		if err := j.Reserve(16 * int64(bytes.Count(names, []byte{0}))); err != nil {
			return err
		}
		j.Operands = strings.Split(strings.TrimSuffix(string(names), "\x00"), "\x00")
	}
	width := 1
	if (len(shown) > 1 || len(j.Operands) > 1) && list != "-" {
		width = j.countWidth()
	}
	report := func(t *tally, name string) {
		counts := [...]int64{t.lines, t.words, t.chars, t.bytes, t.widest}
		for i, which := range shown {
			j.out.repeat(' ', min(i, 1))
			j.out.number(counts[which], width)
		}
		if len(j.Operands) > 0 {
			j.out.text(" " + name)
		}
		j.out.char('\n')
	}
	var total tally
	classes, widths := wordClasses(), j.Has("L")
	decode := j.Has("w", "m", "L") || !j.Has(letters...)
	err := j.eachInput(func(in *input) error {
		var t tally
		if size, regular := regularSize(in.from); regular && size > blockSize && !decode && !j.Has("l") {
			if at, err := in.Seek(0, io.SeekCurrent); err == nil && at < size {
				if _, err := in.Seek(size, io.SeekStart); err == nil {
					t.bytes = size - at
				}
			}
		}
		err := in.eachBlock(func(p []byte) error {
			t.bytes += int64(len(p))
			if t.lines += int64(bytes.Count(p, []byte{'\n'})); decode {
				t.scan(p, &classes, widths)
			}
			return nil
		})
		t.widest = max(t.widest, t.column)
		report(&t, in.name)
		total = tally{lines: total.lines + t.lines, words: total.words + t.words, chars: total.chars + t.chars, bytes: total.bytes + t.bytes, widest: max(total.widest, t.widest)}
		return err
	})
	if len(j.Operands) > 1 {
		report(&total, "total")
	}
	return err
}

// countWidth is enough for the sum of the files' sizes, and at least 7 if one is not known.
func (j *job) countWidth() int {
	width, sum := 1, int64(0)
	for _, name := range j.names() {
		size, regular := regularSize(j.Stdin)
		if name != "-" {
			info, err := j.FS.Stat(j.Path(name))
			if err != nil {
				continue
			}
			size, regular = info.Size(), info.Mode().IsRegular()
		}
		if regular {
			sum += size
		} else {
			width = 7
		}
	}
	return max(width, len(strconv.FormatInt(sum, 10)))
}
