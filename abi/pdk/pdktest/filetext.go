package pdktest

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/sandhost/sandhost/abi"
)

const (
	byteOrderMark = "\ufeff"
	// maxPlaces bounds [abi.Edited.Lines].
	maxPlaces = 20
)

func withoutCRLF(text string) string { return strings.ReplaceAll(text, "\r\n", "\n") }

func digest(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }

func fsLines(c *call, args abi.LinesArgs) (abi.Lines, error) {
	f, err := c.host.reachFile(args.Path, reading, abi.TypeFile)
	if err != nil {
		return abi.Lines{}, err
	}
	lines := slices.Collect(strings.Lines(string(f.data)))
	total := int64(len(lines))
	index := func(bound int64) int64 {
		if bound < 0 {
			return max(0, total+bound)
		}
		return min(bound, total)
	}
	to := total
	if args.To != nil {
		to = index(*args.To)
	}
	var text []byte
	for i := index(args.From); i < to; i++ {
		line := lines[i]
		if args.Numbered {
			if i == 0 {
				line = strings.TrimPrefix(line, byteOrderMark)
			}
			line = fmt.Sprintf("%6d\t%s", i+1, withoutCRLF(line))
		}
		text = append(text, line...)
	}
	return abi.Lines{Log: c.logOf(text), Seen: to, Binary: slices.Contains(text, 0), Malformed: !utf8.Valid(text)}, nil
}

func fsEdit(c *call, args abi.EditArgs) (out abi.Edited, _ error) {
	f, err := c.host.reachFile(args.Path, writing, abi.TypeFile)
	if err != nil {
		return out, err
	}
	before, after := string(f.data), ""
	if args.IfDigest != "" && args.IfDigest != digest(before) {
		return out, abi.Errorf(abi.CodeConflict, "%s: the file changed meanwhile", f.Path)
	}
	switch args.Kind {
	case abi.EditOnly, abi.EditFirst, abi.EditLast, abi.EditAll:
		after, out, err = substitute(before, args.Old, string(c.payload), args.Kind)
	case abi.EditInsert:
		out = abi.Edited{Count: 1, Lines: []int64{args.Line}}
		after, err = insert(before, string(c.payload), args.Line)
	case abi.EditRestore:
		out.Count = 1
		after, err = c.host.wholeLog(args.Log)
	default:
		err = abi.Errorf(abi.CodeUnsupported, "there is no kind of edit %.64q", args.Kind)
	}
	if err != nil {
		return out, err
	}
	if out.Digest = digest(after); args.Keep && out.Count > 0 {
		out.Before, out.After = new(c.logOf([]byte(before))), new(c.logOf([]byte(after)))
	}
	if after == before {
		return out, nil
	}
	return out, c.host.write(abi.FileWriteArgs{Path: f.Path}, []byte(after))
}

func (h *Host) wholeLog(handle abi.Handle) (string, error) {
	l, err := find[*log](h, handle, "log")
	if err != nil {
		return "", err
	} else if l.start > 0 {
		return "", abi.Errorf(abi.CodeConflict, "%s no longer holds all of its bytes", handle)
	}
	return string(l.data), nil
}

func substitute(content, old, text string, kind abi.EditKind) (_ string, out abi.Edited, _ error) {
	if old == "" {
		return "", out, abi.Errorf(abi.CodeInvalid, "invalid argument: the text to replace is empty")
	}
	pattern := regexp.QuoteMeta(old)
	if !strings.Contains(old, "\r") {
		pattern, text = strings.ReplaceAll(pattern, "\n", `\r?\n`), withLineEnds(text, content)
	}
	occurrence := regexp.MustCompile(pattern) // old came as JSON, so it is UTF-8
	// Only a replacement of all occurrences passes over those that overlap.
	var places [][]int
	for from := 0; from < len(content); {
		span := occurrence.FindStringIndex(content[from:])
		if span == nil {
			break
		}
		start, end := from+span[0], from+span[1]
		if places, from = append(places, []int{start, end}), start+1; kind == abi.EditAll {
			from = end
		} else if old[0] == '\n' && content[start] == '\r' {
			from++
		}
	}
	if len(places) > 1 && kind == abi.EditFirst {
		places = places[:1]
	} else if len(places) > 1 && kind == abi.EditLast {
		places = places[len(places)-1:]
	}
	for _, place := range places[:min(len(places), maxPlaces)] {
		out.Lines = append(out.Lines, int64(strings.Count(content[:place[0]], "\n")))
	}
	if kind == abi.EditOnly && len(places) > 1 {
		return content, out, nil
	}
	for _, place := range slices.Backward(places) {
		content = content[:place[0]] + text + content[place[1]:]
	}
	out.Count = len(places)
	return content, out, nil
}

func insert(content, text string, afterLine int64) (string, error) {
	lines := slices.Collect(strings.Lines(strings.TrimPrefix(content, byteOrderMark)))
	if afterLine < 0 || afterLine > int64(len(lines)) {
		return "", abi.Errorf(abi.CodeInvalid, "invalid argument: the line to insert after must be from 0 to %d, not %d", len(lines), afterLine)
	}
	tail := strings.Join(lines[afterLine:], "")
	head := strings.TrimSuffix(content, tail)
	if afterLine > 0 && !strings.HasSuffix(head, "\n") {
		text = "\n" + text
	} else if !strings.HasSuffix(text, "\n") {
		text += "\n"
	}
	return head + withLineEnds(text, content) + tail, nil
}

// withLineEnds gives text the line end that content mostly has, if it has any.
func withLineEnds(text, content string) string {
	switch ends := strings.Count(content, "\n"); {
	case ends == 0:
		return text
	case 2*strings.Count(content, "\r\n") > ends:
		return strings.ReplaceAll(withoutCRLF(text), "\n", "\r\n")
	}
	return withoutCRLF(text)
}
