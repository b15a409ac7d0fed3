package diffcmd

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"time"
)

// filePatch is the part of a patch that is about one file. Index 0 is the old side, and 1 the new.
type filePatch struct {
	names, stamps [2]string
	// absent says that the file does not exist on that side.
	absent [2]bool
	modes  [2]fs.FileMode
	// moved is "renamed" or "copied", from git's headers.
	moved       string
	git, binary bool
	hunks       []hunk
	// preamble is the text before the first hunk, and line that hunk's place in the patch.
	preamble [][]byte
	line     int
}

type hunk struct {
	// start counts the lines before it.
	start    [2]int
	function string
	lines    []hunkLine
}

type hunkLine struct {
	// mark is ' ', '-' or '+'.
	mark byte
	text []byte
}

// side returns the lines that the hunk expects, or leaves.
func (h hunk) side(side int) (lines [][]byte) {
	for _, line := range h.lines {
		if line.mark != "+-"[side] {
			lines = append(lines, line.text)
		}
	}
	return lines
}

// context returns how many unchanged lines the hunk starts and ends with.
func (h hunk) context() (before, after int) {
	for before < len(h.lines) && h.lines[before].mark == ' ' {
		before++
	}
	for before+after < len(h.lines) && h.lines[len(h.lines)-1-after].mark == ' ' {
		after++
	}
	return before, after
}

func (h hunk) reversed() hunk {
	h.start, h.lines = [2]int{h.start[1], h.start[0]}, slices.Clone(h.lines)
	for i, line := range h.lines {
		if line.mark != ' ' {
			h.lines[i].mark = '+' + '-' - line.mark
		}
	}
	return h
}

func (p *filePatch) reverse() {
	slices.Reverse(p.names[:])
	slices.Reverse(p.stamps[:])
	slices.Reverse(p.absent[:])
	slices.Reverse(p.modes[:])
	for i, h := range p.hunks {
		p.hunks[i] = h.reversed()
	}
}

// patchReader parses unified diffs, and skips the text around them.
type patchReader struct {
	lines [][]byte
	at    int
}

func (r *patchReader) startsWith(prefix string) bool {
	return r.at < len(r.lines) && bytes.HasPrefix(r.lines[r.at], []byte(prefix))
}

// cutName reads a name that may be a C string. A plain one ends at a tab, or else at a space.
func cutName(text string, spaces bool) (name, rest string) {
	if quoted, err := strconv.QuotedPrefix(text); err == nil && text[0] == '"' {
		name, _ = strconv.Unquote(quoted)
		return name, text[len(quoted):]
	}
	end := strings.IndexByte(text, '\t')
	if end < 0 && !spaces {
		end = strings.IndexByte(text, ' ')
	}
	if end < 0 {
		return text, ""
	}
	return strings.TrimRight(text[:end], " "), text[end:]
}

// header takes in a line before the hunks.
func (p *filePatch) header(line string) {
	if names, found := strings.CutPrefix(line, "diff --git "); found {
		*p = filePatch{git: true}
		// Names with spaces can be told apart only where they are the same.
		if half := len(names) / 2; half > 2 && names[half] == ' ' && names[2:half] == names[min(half+3, len(names)):] {
			names = names[:half] + "\t" + names[half+1:]
		}
		p.names[0], names = cutName(names, false)
		p.names[1], _ = cutName(strings.TrimLeft(names, " \t"), true)
	}
	for side, prefixes := range [...][3]string{{"--- ", "old mode ", "deleted file mode "}, {"+++ ", "new mode ", "new file mode "}} {
		if rest, found := strings.CutPrefix(line, prefixes[0]); found {
			p.names[side], p.stamps[side] = cutName(rest, p.git)
			when, err := time.Parse("2006-01-02 15:04:05 -0700", strings.TrimSpace(p.stamps[side]))
			p.absent[side] = p.names[side] == "/dev/null" || err == nil && when.Unix() == 0
		}
		for i, prefix := range prefixes[1:] {
			if rest, found := strings.CutPrefix(line, prefix); found && p.git {
				mode, _ := strconv.ParseUint(rest, 8, 32)
				p.modes[side], p.absent[1-side] = fs.FileMode(mode), i == 1
			}
		}
	}
	switch {
	case !p.git:
	case strings.HasPrefix(line, "rename from "):
		p.moved = "renamed"
	case strings.HasPrefix(line, "copy from "):
		p.moved = "copied"
	case line == "GIT binary patch" || strings.HasPrefix(line, "Binary files "):
		p.binary = true
	}
}

// next returns the next file's patch, or nil at the end.
func (r *patchReader) next() (*filePatch, error) {
	p, start := &filePatch{}, r.at
	for ; !r.startsWith("@@ -"); r.at++ {
		if complete := p.moved != "" || p.binary || p.modes != [2]fs.FileMode{}; complete && (r.at == len(r.lines) || r.startsWith("diff --git ")) {
			break
		} else if r.at == len(r.lines) {
			return nil, nil
		} else if r.startsWith("***************") && r.at > 0 && bytes.HasPrefix(r.lines[r.at-1], []byte("--- ")) {
			return nil, errors.New("**** only unified diffs are supported; make one with diff -u")
		}
		p.header(strings.TrimRight(string(r.lines[r.at]), "\r\n"))
	}
	p.preamble, p.line = r.lines[start:r.at], r.at+1
	for r.startsWith("@@ -") {
		h, err := r.hunk()
		if err != nil {
			return nil, err
		}
		p.hunks = append(p.hunks, h)
	}
	for side := range p.absent {
		p.absent[side] = p.absent[side] && (p.hunks == nil || p.hunks[0].side(side) == nil)
	}
	return p, nil
}

func (r *patchReader) malformed() error {
	return fmt.Errorf("**** malformed patch at line %d: %s", r.at+1, r.lines[r.at])
}

func (r *patchReader) hunk() (h hunk, err error) {
	ranges, function, _ := strings.Cut(strings.TrimRight(string(r.lines[r.at][len("@@ -"):]), "\r\n"), "@@")
	old, now, _ := strings.Cut(strings.TrimSpace(ranges), " +")
	var left [2]int
	for side, text := range [...]string{old, now} {
		first, count, counted := strings.Cut(text, ",")
		if !counted {
			count = "1"
		}
		start, err1 := strconv.ParseUint(first, 10, 31)
		n, err2 := strconv.ParseUint(count, 10, 31)
		if err1 != nil || err2 != nil {
			return h, r.malformed()
		}
		h.start[side], left[side] = max(int(start)-min(int(n), 1), 0), int(n)
	}
	for h.function, r.at = function, r.at+1; left != [2]int{}; {
		// Editors and models drop the space of an empty line, and empty lines at the end.
		line := hunkLine{' ', []byte("\n")}
		switch {
		case r.at == len(r.lines) && (left[0] != left[1] || left[0] > 3):
			return h, errors.New("**** unexpected end of file in patch")
		case r.at == len(r.lines):
			r.at--
		case r.startsWith("\n") || r.startsWith("\t") || r.startsWith("\r\n"):
			line.text = r.lines[r.at]
		default:
			line = hunkLine{r.lines[r.at][0], r.lines[r.at][1:]}
		}
		for side := range left {
			if line.mark == ' ' || line.mark == "-+"[side] {
				left[side]--
			}
		}
		if strings.IndexByte(" -+", line.mark) < 0 || min(left[0], left[1]) < 0 {
			return h, r.malformed()
		}
		if r.at++; r.startsWith(`\`) {
			line.text = bytes.TrimSuffix(line.text, []byte("\n"))
			r.at++
		} else if !terminated(line.text) {
			line.text = append(slices.Clip(line.text), '\n')
		}
		h.lines = append(h.lines, line)
	}
	return h, nil
}

// write prints a hunk that was rejected, moved by shift lines.
func (h hunk) write(out printer, shift int) {
	out.printf("@@ -%s +%s @@%s\n", firstAndCount(h.start[0]+shift, len(h.side(0))), firstAndCount(h.start[1]+shift, len(h.side(1))), h.function)
	for rest := h.lines; len(rest) > 0; {
		n := 1
		for n < len(rest) && rest[n].mark != ' ' {
			n++
		}
		for _, mark := range []byte(" -+") {
			for _, line := range rest[:n] {
				if line.mark != mark {
					continue
				}
				if out.printf("%c%s", mark, line.text); !terminated(line.text) {
					out.text("\n" + noNewline)
				}
			}
		}
		rest = rest[n:]
	}
}
