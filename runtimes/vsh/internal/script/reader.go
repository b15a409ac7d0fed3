package script

import (
	"errors"
	"fmt"
	"io"
	"strings"
)

const (
	// maxNesting bounds the depth of a tree, and so the stack of all that walks it.
	maxNesting = 250
	// tokenCost is about the memory that one token or part takes while it is parsed.
	tokenCost = 256
)

// Error is a syntax error.
type Error struct {
	Line int
	Text string
	In   Construct
}

// Construct is where a syntax error lies, on which bash's exit code depends.
type Construct uint8

// An error lies in the innermost of these.
const (
	InCommand Construct = iota
	InConditional
	InArray
	InSubstitution
)

func (e *Error) Error() string { return e.Text }

// Host is the state of the shell on which reading depends.
type Host interface {
	Alias(name string) (value string, ok bool)
	Extglob() bool
	// Afford is asked now and then whether reading may go on, and hold n bytes.
	Afford(n int64) error
}

// Reader reads a script one complete command at a time, as bash does.
type Reader struct {
	// More, if set, gives the next line once the text is used up, or "" at the
	// end. It is told whether a command is under way.
	More func(continued bool) string

	host       Host
	src        string
	grown      *strings.Builder
	pos, start int
	// line is the number of the line at the offset counted.
	line, counted        int
	depth, substitutions int
	cost                 *int64
	// kept is how much source the functions read so far answer for.
	kept    int
	aliases []expansion
	// aliasNext is the offset after an alias that ends in a blank, or 0.
	aliasNext int
	// aliasStart is one more than where the latest alias begins, whose first word may be one too.
	aliasStart int
	docs       []*Redirect
}

// expansion is an alias whose text reaches to an offset.
type expansion struct {
	name string
	end  int
}

// stopped carries the host's refusal out of the reader.
type stopped struct{ error }

// NewReader returns a reader of src, whose first line has the given number.
func NewReader(host Host, src string, line int) *Reader {
	return &Reader{host: host, src: src, line: line, cost: new(int64)}
}

// Next returns the statements up to the end of a line, or [io.EOF]. After an
// error it goes on with what [Reader.More] gives.
func (r *Reader) Next() (list List, err error) {
	if r.lineAt(r.pos); r.grown != nil {
		r.kept = 0
	}
	if len(r.aliases) == 0 || r.pos == len(r.src) {
		r.src, r.pos, r.counted, r.grown, r.aliases, r.aliasNext = r.src[r.pos:], 0, 0, nil, nil, 0
	}
	r.start, r.depth, r.docs, r.aliasStart, *r.cost = r.pos, 0, nil, 0, 0
	r.substitutions = 0
	defer r.catch(&err)
	if r.atEnd() {
		return nil, io.EOF
	}
	return r.commands(false), nil
}

// Text returns the source of what [Reader.Next] last read.
func (r *Reader) Text() string { return r.src[r.start:r.pos] }

// Exhausted reports whether it is certain that no command follows.
func (r *Reader) Exhausted() bool {
	return r.More == nil && strings.TrimLeft(r.src[r.pos:], " \t\n") == ""
}

func (r *Reader) catch(err *error) {
	switch failure := recover().(type) {
	case nil:
		return
	case *Error:
		*err = failure
	case stopped:
		*err = failure.error
	default:
		panic(failure)
	}
	if failure, ok := errors.AsType[*Error](*err); ok && failure.In == InArray {
		r.restOfLine() // bash goes on with the next line
	} else {
		r.pos = len(r.src)
	}
}

// joinOperator takes out a backslash and newline that split an operator.
func (r *Reader) joinOperator() {
	if r.peek(1) == '\\' && r.peek(2) == '\n' && len(r.aliases) == 0 && (r.pos+3 < len(r.src) || r.fill()) && r.peek(3) == r.peek(0) {
		r.spend(len(r.src) / 64)
		r.line = r.lineAt(r.pos) + 1
		r.src, r.grown = r.src[:r.pos+1]+r.src[r.pos+3:], nil
	}
}

func (r *Reader) failf(format string, args ...any) {
	failure := &Error{Line: r.lineAt(r.pos), Text: fmt.Sprintf(format, args...)}
	if r.substitutions > 0 && !strings.Contains(format, "EOF") {
		failure.In = InSubstitution
	}
	panic(failure)
}

func (r *Reader) unexpected(token string) {
	if token == "\n" || token == "" {
		token = "newline"
	}
	r.failf("syntax error near unexpected token `%s'", token)
}

func (r *Reader) unmatched(closer byte) {
	r.failf("unexpected EOF while looking for matching `%c'", closer)
}

func (r *Reader) lineAt(pos int) int {
	if pos = min(pos, len(r.src)); pos > r.counted {
		r.line += strings.Count(r.src[r.counted:pos], "\n")
		r.counted = pos
	}
	return r.line
}

func (r *Reader) spend(n int) {
	const step = 16
	before := *r.cost
	if *r.cost += int64(n); before>>step != *r.cost>>step {
		if err := r.host.Afford(*r.cost); err != nil {
			panic(stopped{err})
		}
	}
}

func (r *Reader) enter() {
	if r.depth++; r.depth > maxNesting {
		r.failf("syntax error: the limit of %d levels of nesting is passed", maxNesting)
	}
}

// inner returns a reader of a piece of text that counts against the same limits.
func (r *Reader) inner(src string) *Reader {
	return &Reader{host: r.host, src: src, line: r.lineAt(r.pos), depth: r.depth, cost: r.cost}
}

func (r *Reader) atEnd() bool { return r.pos >= len(r.src) && !r.fill() }

func (r *Reader) fill() bool {
	if r.More == nil {
		return false
	}
	line := r.More(len(r.src) > r.start)
	r.spend(len(line))
	if r.grown == nil {
		r.grown = new(strings.Builder)
		r.grown.WriteString(r.src)
	}
	r.grown.WriteString(line)
	r.src = r.grown.String()
	return line != ""
}

// peek looks ahead within the lines that have been read.
func (r *Reader) peek(n int) byte {
	if r.pos+n < len(r.src) {
		return r.src[r.pos+n]
	}
	return 0
}

func (r *Reader) take(prefix string) bool {
	found := strings.HasPrefix(r.src[r.pos:], prefix)
	if found {
		r.pos += len(prefix)
	}
	return found
}

func (r *Reader) takeAny(prefixes ...string) string {
	for _, prefix := range prefixes {
		if r.take(prefix) {
			return prefix
		}
	}
	return ""
}

// blanks skips blanks, joined lines and a comment.
func (r *Reader) blanks() {
	for !r.atEnd() {
		switch c := r.src[r.pos]; {
		case c == ' ' || c == '\t':
			r.pos++
		case c == '\\' && r.peek(1) == '\n':
			r.pos += 2
		case c == '#':
			for r.pos < len(r.src) && r.src[r.pos] != '\n' {
				r.pos++
			}
		default:
			return
		}
	}
}

// blankLines is [Reader.blanks] across lines.
func (r *Reader) blankLines() {
	for r.blanks(); r.take("\n"); r.blanks() {
		r.readDocs()
	}
}

// expandAlias replaces the word that began at start, if it is an alias.
func (r *Reader) expandAlias(name string, start int) bool {
	value, ok := r.host.Alias(name)
	if !ok {
		return false
	}
	active := r.aliases[:0]
	for _, alias := range r.aliases {
		if alias.end > start {
			active = append(active, alias)
			ok = ok && alias.name != name
		}
	}
	if r.aliases = active; !ok {
		return false
	}
	growth := len(value) - (r.pos - start)
	for i := range active {
		active[i].end += growth
	}
	if r.aliasNext > start {
		r.aliasNext += growth
	}
	r.spend(len(value) + len(r.src)/64 + tokenCost)
	r.lineAt(start)
	r.line -= strings.Count(value, "\n")
	r.src, r.pos, r.grown = r.src[:start]+value+r.src[r.pos:], start, nil
	active = append(active, expansion{name, start + len(value)})
	r.aliases = active
	if r.aliasNext <= start && (strings.HasSuffix(value, " ") || strings.HasSuffix(value, "\t")) {
		r.aliasNext = start + len(value)
	}
	return true
}

func (r *Reader) whole(in context) (w *Word, err error) {
	defer r.catch(&err)
	return newWord(r.src, r.parts(in, "")), nil
}

// ParseText parses all of src as one word, in which blanks and operators are text.
func ParseText(host Host, src string) (*Word, error) {
	w, err := NewReader(host, src, 1).whole(inText)
	if err == nil {
		w = newWord(src, tildes(w.Parts, false))
	}
	return w, err
}

// ParseElements parses "(elements)", as in an assignment to an array.
func ParseElements(host Host, src string) (elements []*Word, err error) {
	r := NewReader(host, src, 1)
	defer r.catch(&err)
	if elements = r.elements(); !r.atEnd() {
		r.unexpected(r.src[r.pos:])
	}
	return elements, nil
}

// Drained reports whether all that has been given is read.
func (r *Reader) Drained() bool { return r.pos == len(r.src) }
