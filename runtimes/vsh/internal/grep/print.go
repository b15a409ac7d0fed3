package grep

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

// format is how lines are printed.
type format struct {
	names, numbers, offsets, columns bool
	only, perMatch, passthrough      bool
	heading, trim, tab, nulAfterName bool
	strictText                       bool // a line that is not UTF-8 counts as binary
	json, preview                    bool // preview shows the start of a line that is longer than maxColumns
	maxColumns                       int
	separator, replacement           *string
	colors                           palette
	// spanned is the lines of a multi-line match, with their last newline.
	spanned string
}

// palette has the escape sequences that start each colour, and the one that ends it.
type palette struct{ match, name, number, separator, end string }

func (f *search) paint(color, text string) {
	if color == "" {
		f.write(text)
	} else {
		f.write(color, text, f.colors.end)
	}
}

// write leaves an error to the next flush.
func (s *searcher) write(texts ...string) {
	for _, text := range texts {
		_, _ = s.out.WriteString(text)
	}
}

func (f *search) printName(after string) {
	f.paint(f.colors.name, f.name)
	switch {
	case f.nulAfterName:
		f.write("\x00")
	case after == "\n":
		f.write(after)
	default:
		f.paint(f.colors.separator, after)
	}
}

func (f *search) prefix(l line, column int, mark byte) {
	if f.names && !f.heading {
		f.printName(string(mark))
	}
	shown := [...]bool{f.numbers, f.columns && mark == ':', f.offsets}
	for i, n := range [...]int{l.number, column, l.offset} {
		if shown[i] {
			f.paint(f.colors.number, strconv.Itoa(n))
			f.paint(f.colors.separator, string(mark))
		}
	}
	if f.tab && (f.names || f.numbers || f.offsets) {
		f.write("\t")
	}
}

func (f *search) eachMatch(text string, visit func(at []int)) error {
	for from, last := 0, -1; from <= len(text); {
		var at []int
		var err error
		var whole [2]int
		if f.replacement != nil {
			at, err = f.re.Submatch(text, from)
		} else if whole[0], whole[1], err = f.re.Find(text, from); whole[0] >= 0 {
			at = whole[:]
		}
		if at == nil {
			return err
		}
		if from = at[1]; at[0] == at[1] {
			from += f.re.Width(text, from)
		}
		if at[0] < at[1] || f.replacement != nil && at[0] != last {
			visit(at)
		}
		last = at[1]
	}
	return nil
}

// print prints a selected line, whose mark is ':', or one of context.
func (f *search) print(l line, mark byte) error {
	if f.json {
		return f.printJSON(l, mark)
	}
	if f.strictText && !f.only && !utf8.ValidString(l.text) {
		f.withheld = true
		return nil
	}
	switch {
	case f.heading && f.names && f.lastPrinted < 0:
		if f.printed {
			f.write("\n")
		}
		f.printName("\n")
	case f.separator != nil && f.printed && l.number != f.lastPrinted+1:
		f.paint(f.colors.separator, *f.separator)
		f.write("\n")
	}
	f.printed, f.lastPrinted = true, l.number
	if f.multiline {
		f.lastPrinted += strings.Count(l.text, "\n")
	}
	hasMatches := mark == ':' != f.invert
	if !hasMatches || !f.only && !f.columns && f.replacement == nil && f.colors.match == "" {
		if !f.only || f.ripgrep {
			f.emit(l, 1, mark)
		}
		return nil
	}
	return f.printMatches(l, mark)
}

func (f *search) printMatches(l line, mark byte) error {
	text := l.text
	if f.multiline {
		text = f.spanned
	}
	var built []byte
	var tooBig error
	copied, column := 0, 0
	err := f.eachMatch(text, func(at []int) {
		if column == 0 {
			column = at[0] + 1
		}
		shown := text[at[0]:at[1]]
		if f.replacement != nil && tooBig == nil {
			shown, tooBig = f.expand(text, at, len(built))
		}
		if f.colors.match != "" {
			shown = f.colors.match + shown + f.colors.end
		}
		switch {
		case f.only:
			if f.multiline {
				l.number, copied = l.number+strings.Count(text[copied:at[0]], "\n"), at[0]
				shown = strings.TrimSuffix(shown, "\n")
			}
			f.emit(line{shown, l.number, l.offset + at[0]}, at[0]+1, mark)
		case f.perMatch:
			f.emit(l, at[0]+1, mark)
		case tooBig == nil:
			built, copied = append(append(built, text[copied:at[0]]...), shown...), at[1]
			tooBig = f.call.Budget.Fits(int64(len(built)))
		}
	})
	if tooBig != nil {
		return tooBig
	}
	if !f.only && !f.perMatch {
		if l.text = string(built) + text[copied:]; f.multiline {
			l.text = strings.TrimSuffix(l.text, "\n")
		}
		f.emit(l, max(column, 1), mark)
	}
	return err
}

func (f *search) emit(l line, column int, mark byte) {
	for rest, more := l.text, true; more; l.number++ {
		text := rest
		if more = false; f.multiline {
			text, rest, more = strings.Cut(rest, "\n")
		}
		f.prefix(l, column, mark)
		if f.trim {
			text = strings.TrimLeft(text, " \t")
		}
		switch {
		case f.maxColumns == 0 || len(text) < f.maxColumns:
		case f.preview:
			text = fmt.Sprintf("%.*s [... omitted end of long line]", f.maxColumns, text)
		case mark == ':':
			text = "[Omitted long matching line]"
		default:
			text = "[Omitted long context line]"
		}
		_, _ = f.out.WriteString(text)
		_ = f.out.WriteByte(f.eol)
	}
}

// expand fills in $1, $name and ${name} in rg's replacement.
func (f *search) expand(text string, at []int, held int) (string, error) {
	var out []byte
	for rest := *f.replacement; ; {
		plain, after, found := strings.Cut(rest, "$")
		if out = append(out, plain...); !found {
			return string(out), nil
		}
		rest = strings.TrimLeft(after, "_0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ")
		name := after[:len(after)-len(rest)]
		if strings.HasPrefix(after, "{") && strings.Contains(after, "}") {
			name, rest, _ = strings.Cut(after[1:], "}")
		}
		group, err := strconv.Atoi(name)
		if err != nil {
			group = f.re.Group(name)
		}
		if name == "" {
			out, rest = append(out, '$'), strings.TrimPrefix(rest, "$")
		} else if (group > 0 || group == 0 && err == nil) && group < len(at)/2 && at[2*group] >= 0 {
			out = append(out, text[at[2*group]:at[2*group+1]]...)
		}
		if err := f.call.Budget.Fits(int64(held + len(out))); err != nil {
			return "", err
		}
	}
}

func (f *search) summarize() {
	switch f.report {
	case reportCount, reportMatchCount:
		if f.count == 0 && f.ripgrep && !f.zeroes {
			return
		}
		if f.names {
			f.printName(":")
		}
		if f.report == reportMatchCount && !f.invert {
			f.count = f.matches
		}
		f.write(strconv.Itoa(f.count), "\n")
	case reportMatching, reportOthers:
		if f.count > 0 == (f.report == reportMatching) && (!f.ripgrep || f.nul < 0 || f.count > 0) {
			f.printName("\n")
			f.printed = true
		}
	}
	switch {
	case f.withheld && f.ripgrep:
		if f.names {
			f.write(f.name, ": ")
		}
		f.write(`binary file matches (found "\0" byte around offset `, strconv.Itoa(f.nul), ")\n")
	case f.withheld && f.binaries == binariesNoted:
		_ = f.out.Flush()
		f.call.Warnf("%s: binary file matches", f.name)
	}
}
