package bc

import (
	"errors"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
)

// tokenSyntax matches a number, a name, an operator, or any other character.
var tokenSyntax = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(?:[0-9A-Z]+\.?[0-9A-Z]*|\.[0-9A-Z]+|[a-z][a-z0-9_]*|\+\+|--|&&|\|\||[-+*/%^=!<>]=|(?s:.))`)
})

// lexer reads a line only when it needs one, so that each result is printed before the next line is awaited.
type lexer struct {
	lines *command.Lines
	rest  string
	line  int
	// token is the next token, or "" if it has not been read. A string keeps its opening quote.
	token string
	// held is the size of the lines that were read since it was last set to 0.
	held int64
	call *command.Call
}

// endOfInput is the last token.
const endOfInput = "end of input"

// compiledPerByte is about how much memory a byte of a program becomes.
const compiledPerByte = 100

func (l *lexer) readLine() bool {
	text, _, err := l.lines.Next()
	if errors.Is(err, io.EOF) {
		return false
	}
	must(err)
	must(l.call.Reserve(compiledPerByte * int64(len(text)+1)))
	l.held += compiledPerByte * int64(len(text)+1)
	l.line++
	l.rest += strings.TrimSuffix(string(text), "\r") + "\n"
	// A backslash joins lines, even within a number.
	if joined, found := strings.CutSuffix(l.rest, "\\\n"); found {
		l.rest = joined
		l.readLine()
	}
	return true
}

// until returns the text before end, which may be on a later line.
func (l *lexer) until(end string) string {
	for searched := 0; !strings.Contains(l.rest[searched:], end); {
		if searched = len(l.rest); !l.readLine() {
			l.rest = ""
			panic(syntaxError("a string or comment is not closed"))
		}
	}
	text, rest, _ := strings.Cut(l.rest, end)
	l.rest = rest
	return text
}

func (l *lexer) peek() string {
	for l.token == "" {
		switch l.rest = strings.TrimLeft(l.rest, " \t"); {
		case l.rest == "":
			if !l.readLine() {
				l.token = endOfInput
			}
		case l.rest[0] == '#':
			l.rest = "\n"
		case strings.HasPrefix(l.rest, "/*"):
			l.rest = l.rest[2:]
			l.until("*/")
		case l.rest[0] == '"':
			l.rest = l.rest[1:]
			l.token = `"` + l.until(`"`)
		default:
			l.token = tokenSyntax().FindString(l.rest)
			l.rest = l.rest[len(l.token):]
		}
	}
	return l.token
}

func (l *lexer) next() string {
	token := l.peek()
	l.token = ""
	return token
}

// accept takes the next token if it is one of these, and returns it or "".
func (l *lexer) accept(tokens ...string) string {
	if slices.Contains(tokens, l.peek()) {
		return l.next()
	}
	return ""
}

func (l *lexer) expect(token string) {
	if l.accept(token) == "" {
		l.unexpected()
	}
}

func (l *lexer) unexpected() { panic(syntaxError("syntax error at " + strconv.Quote(l.peek()))) }

func (l *lexer) skipNewlines() {
	for l.peek() == "\n" {
		l.next()
	}
}
