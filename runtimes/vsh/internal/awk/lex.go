package awk

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/guard"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/regex"
)

// The kinds of token that are not their own text, as keywords and operators are.
const (
	tokenEnd     = "end of file"
	tokenNumber  = "a number"
	tokenString  = "a string"
	tokenName    = "a name"
	tokenCall    = "a call" // a name with "(" right after it
	tokenBuiltin = "a built-in function"
)

const (
	keywords  = " BEGIN END BEGINFILE ENDFILE function func if else while for do break continue next nextfile exit return delete in getline print printf "
	operators = "**= += -= *= /= %= ^= ** == <= >= != ++ -- && || >> !~"
	digits    = "0123456789"
	nameBytes = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_" + digits
)

// lexer is a place in the source, with the token that ends there. Copying it saves the place.
type lexer struct {
	source     string
	start, end int
	line       int
	kind, text string
	dialect    dialect
}

func (l *lexer) fail(format string, args ...any) {
	panic(guard.Abort{Err: fmt.Errorf("line %d: %s", l.line, fmt.Sprintf(format, args...))})
}

func (l *lexer) advance() {
	if l.kind == "\n" {
		l.line++
	}
	rest := strings.TrimLeft(l.source[l.end:], " \t\r")
	for strings.HasPrefix(rest, "\\\n") || strings.HasPrefix(rest, "\\\r\n") {
		rest = strings.TrimLeft(rest[strings.IndexByte(rest, '\n')+1:], " \t\r")
		l.line++
	}
	if strings.HasPrefix(rest, "#") {
		comment, _, _ := strings.Cut(rest, "\n")
		rest = rest[len(comment):]
	}
	l.start = len(l.source) - len(rest)
	switch {
	case rest == "":
		l.kind, l.text = tokenEnd, ""
	case l.dialect == gawk && prefixedLength(rest) > 0:
		l.kind, l.end = tokenNumber, l.start+prefixedLength(rest)
		l.text = strconv.FormatFloat(strtonum([]value{text(rest[:prefixedLength(rest)])}).n, 'f', -1, 64)
		return
	case rest[0] != '+' && rest[0] != '-' && numberLength(rest) > 0:
		l.kind, l.text = tokenNumber, rest[:numberLength(rest)]
	case rest[0] == '"':
		l.kind, l.text = tokenString, unescape(l.quoted(), l.dialect)
		return
	case strings.IndexByte(nameBytes, rest[0]) >= 0:
		after := strings.TrimLeft(rest, nameBytes)
		switch l.kind, l.text = tokenName, rest[:len(rest)-len(after)]; {
		case strings.Contains(keywords, " "+l.text+" "):
			l.kind = l.text
		case strings.Contains(builtinNames, " "+l.text+" "):
			l.kind = tokenBuiltin
		case strings.HasPrefix(after, "("):
			l.kind = tokenCall
		}
	default:
		l.text = rest[:1]
		for op := range strings.FieldsSeq(operators) {
			if strings.HasPrefix(rest, op) {
				l.text = op
				break
			}
		}
		l.kind = strings.Replace(l.text, "**", "^", 1)
	}
	l.end = l.start + len(l.text)
}

// quoted reads the string or the regular expression with which the token starts.
func (l *lexer) quoted() string {
	quote, bracket := l.source[l.start], -1
	for i := l.start + 1; i < len(l.source) && l.source[i] != '\n'; i++ {
		switch b := l.source[i]; {
		case b == '\\':
			i++
		case b == quote && bracket < 0:
			l.end = i + 1
			return l.source[l.start+1 : i]
		case b == '[' && quote == '/' && bracket < 0:
			bracket = i
		case b == ']' && bracket >= 0:
			inside := l.source[bracket+1 : i]
			if inside != "" && inside != "^" && (!strings.HasSuffix(inside, ":") || !strings.Contains(inside, "[:")) {
				bracket = -1
			}
		}
	}
	l.fail("runaway string or regular expression %.20s", l.source[l.start:])
	return ""
}

// unescape keeps the backslash of an unknown escape, which a regular expression may need. gawk drops it.
func unescape(s string, d dialect) string {
	var out []byte
	for i := 0; i < len(s); i++ {
		if s[i] != '\\' || i+1 == len(s) {
			out = append(out, s[i])
			continue
		}
		i++
		switch b, n := regex.Unescape(s[i:], true); {
		case n > 0:
			out, i = append(out, b), i+n-1
		case s[i] == '"' || s[i] == '\\' || d == gawk && s[i] != '\n':
			out = append(out, s[i])
		case s[i] != '\n':
			out = append(out, '\\', s[i])
		}
	}
	return string(out)
}
