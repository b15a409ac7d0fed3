package script

import (
	"slices"
	"strings"
)

// readDocs reads the here-documents of the line that has just ended.
func (r *Reader) readDocs() {
	docs := r.docs
	r.docs = nil
	for _, doc := range docs {
		delimiter, quoted := delimiterOf(doc.Target)
		inner := r.inner("")
		var body strings.Builder
		for !r.atEnd() {
			line := r.restOfLine()
			for !quoted && (len(line)-len(strings.TrimRight(line, `\`)))%2 == 1 && !r.atEnd() {
				r.spend(len(line) / 64)
				line = line[:len(line)-1] + r.restOfLine()
			}
			if doc.Op == "<<-" {
				line = strings.TrimLeft(line, "\t")
			}
			if line == delimiter {
				break
			}
			if r.depth > 0 && strings.HasPrefix(line, delimiter+")") && r.backUp(line[len(delimiter):]) {
				break
			}
			body.WriteString(line)
			body.WriteByte('\n')
		}
		inner.src = body.String()
		if quoted {
			doc.Doc = &Word{Raw: inner.src, Plain: true, Text: inner.src}
			continue
		}
		var err error
		if doc.Doc, err = inner.whole(inDocument); err != nil {
			doc.Doc = &Word{Raw: inner.src, Parts: []Part{{Kind: Bad, Text: err.Error()}}}
		}
	}
}

// backUp gives back the end of the line just read, for a here-document whose
// delimiter is followed at once by the end of a command substitution.
func (r *Reader) backUp(rest string) bool {
	read := strings.TrimSuffix(r.src[:r.pos], "\n")
	if !strings.HasSuffix(read, rest) {
		return false
	}
	r.pos = len(read) - len(rest)
	return true
}

func (r *Reader) restOfLine() string {
	line, _, found := strings.Cut(r.src[r.pos:], "\n")
	if r.pos += len(line); found {
		r.pos++
	}
	return line
}

// delimiterOf returns the line that ends a here-document, and whether it is quoted.
func delimiterOf(w *Word) (text string, quoted bool) {
	if !slices.ContainsFunc(w.Parts, func(p Part) bool { return p.Kind == Quoted || p.Kind == Double }) {
		return strings.ReplaceAll(w.Raw, "\\\n", ""), false
	}
	var b []byte
	var quote byte
	for i := 0; i < len(w.Raw); i++ {
		switch c := w.Raw[i]; {
		case c == quote:
			quote = 0
		case quote == 0 && (c == '\'' || c == '"'):
			quote = c
		case c == '\\' && i+1 < len(w.Raw) && (quote == 0 || quote == '"' && strings.IndexByte("$`\"\\", w.Raw[i+1]) >= 0):
			i++
			b = append(b, w.Raw[i])
		default:
			b = append(b, c)
		}
	}
	return string(b), true
}

// ParseDocument parses src as the body of a here-document.
func ParseDocument(host Host, src string) (*Word, error) {
	return NewReader(host, src, 1).whole(inDocument)
}
