package jscmd

import (
	"slices"
	"strings"

	"github.com/tdewolff/parse/v2"
	"github.com/tdewolff/parse/v2/js"
)

// scanned is a source, cut at its static imports. QuickJS knows nothing of
// node_modules, so the library puts another name in the place of each specifier.
type scanned struct {
	// Module is set if there is syntax that only an ES module may have.
	Module  bool           `json:"module"`
	Imports []staticImport `json:"imports"`
	Rest    string         `json:"rest"`
}

type staticImport struct {
	// Before is the code since the last import, and Head is like `import a from `.
	Before string `json:"before"`
	Head   string `json:"head"`
	// Specifier has its quotes. Attributes that follow it are dropped.
	Specifier string `json:"specifier"`
}

type token struct {
	kind       js.TokenType
	start, end int
	// depth counts the brackets around it.
	depth int
	// inside is the token before the innermost of them.
	inside js.TokenType
	// newLine is set for the first of a line.
	newLine bool
}

// lexer gives the tokens that are not blanks or comments.
type lexer struct {
	*js.Lexer
	at       int
	last     js.TokenType
	open     []js.TokenType // for each open bracket, the token before it
	operand  bool           // an operand comes next, so a slash starts a regular expression
	upcoming []token
}

func (l *lexer) peek(n int) token {
	for len(l.upcoming) <= n {
		l.upcoming = append(l.upcoming, l.read())
	}
	return l.upcoming[n]
}

func (l *lexer) next() token {
	t := l.peek(0)
	l.upcoming = l.upcoming[1:]
	return t
}

func (l *lexer) read() (t token) {
	for {
		kind, text := l.Next()
		if l.operand && (kind == js.DivToken || kind == js.DivEqToken) {
			kind, text = l.RegExp()
		}
		t.kind, t.start, t.end, t.depth = kind, l.at, l.at+len(text), len(l.open)
		if l.at = t.end; t.depth > 0 {
			t.inside = l.open[t.depth-1]
		}
		if (l.last == js.DotToken || l.last == js.OptChainToken) && js.IsIdentifierName(kind) {
			t.kind = js.IdentifierToken // a property, whatever its name
		}
		switch t.kind {
		case js.WhitespaceToken, js.CommentToken:
			continue
		case js.LineTerminatorToken, js.CommentLineTerminatorToken:
			t.newLine = true
			continue
		case js.OpenParenToken, js.OpenBracketToken, js.OpenBraceToken, js.TemplateStartToken:
			l.open, l.operand = append(l.open, l.last), true
		case js.CloseParenToken, js.CloseBracketToken, js.CloseBraceToken, js.TemplateEndToken:
			t.depth = max(t.depth-1, 0)
			condition := len(l.open) > 0 && slices.Contains([]js.TokenType{js.IfToken, js.WhileToken, js.ForToken}, l.open[t.depth])
			l.open, l.operand = l.open[:t.depth], condition || kind == js.CloseBraceToken
		case js.ThisToken, js.TrueToken, js.FalseToken, js.NullToken, js.IncrToken, js.DecrToken:
			l.operand = false
		default:
			l.operand = js.IsPunctuator(t.kind) || js.IsReservedWord(t.kind) || t.kind == js.TemplateMiddleToken
		}
		l.last = t.kind
		return t
	}
}

// scanner rewrites a source. What is malformed is left as it is, for the engine to report.
type scanner struct {
	lexer
	source string
	result scanned
	out    strings.Builder
	copied int
}

func (s *scanner) replace(start, end int, text string) {
	s.out.WriteString(s.source[s.copied:start])
	s.out.WriteString(text)
	s.copied = end
}

// checkInterrupt goes before the condition of a cell's loops, as the stock engine
// cannot be interrupted from outside. js/session.cjs defines the two names.
const checkInterrupt = "--$rounds>0||$check(),"

// scan finds the static imports, and turns `import(` and `import.meta` into
// members of the expression self. In a session's cell, it also turns the
// outermost declarations into var, so that a later cell may repeat them, and lets loops be interrupted.
func scan(source []byte, self string, cell bool) scanned {
	s := &scanner{source: string(source), lexer: lexer{Lexer: js.NewLexer(parse.NewInputBytes(source)), operand: true}}
	inClass, forDepth := false, -1 // the depth of the for whose condition is yet to come
	for before, t := (token{kind: js.SemicolonToken}), s.next(); t.kind != js.ErrorToken; before, t = t, s.next() {
		following := s.peek(0)
		switch {
		case t.kind == js.ImportToken && following.kind == js.DotToken:
			s.result.Module = true
			s.replace(t.start, t.end, self)
		case t.kind == js.ImportToken && following.kind == js.OpenParenToken:
			if !s.isMethod() {
				s.replace(t.start, t.end, self+".import")
			}
		case cell && t.kind == js.WhileToken && following.kind == js.OpenParenToken:
			s.replace(following.end, following.end, checkInterrupt)
		case cell && t.kind == js.ForToken:
			forDepth = t.depth + 1
		case t.kind == js.SemicolonToken && t.depth == forDepth && t.inside == js.ForToken:
			if s.replace(t.end, t.end, checkInterrupt); following.kind == js.SemicolonToken {
				s.out.WriteString("true")
			}
			forDepth = -1
		case t.depth > 0:
		case t.kind == js.ImportToken, t.kind == js.ExportToken && (following.kind == js.MulToken || following.kind == js.OpenBraceToken):
			s.result.Module = true
			if len(s.result.Imports) < maxModules {
				s.declaration(t)
			}
		case t.kind == js.ExportToken:
			if s.result.Module = true; cell && following.kind != js.DefaultToken {
				s.replace(t.start, t.end, ";     ")
			}
		case !cell:
		case t.kind == js.ConstToken, t.kind == js.LetToken && (js.IsIdentifier(following.kind) || following.kind == js.OpenBraceToken || following.kind == js.OpenBracketToken):
			s.replace(t.start, t.end, "var  "[:t.end-t.start])
			s.resetIfBare()
		case t.kind == js.ClassToken && js.IsIdentifier(following.kind) && startsStatement(before, t):
			s.replace(t.start, t.start, "var "+s.source[following.start:following.end]+" = ")
			inClass = true
		case t.kind == js.CloseBraceToken && inClass:
			s.replace(t.end, t.end, ";")
			inClass = false
		}
	}
	s.result.Rest = s.out.String() + s.source[s.copied:]
	return s.result
}

func startsStatement(before, t token) bool {
	return before.kind == js.SemicolonToken || before.kind == js.CloseBraceToken || before.kind == js.ExportToken || t.newLine && !js.IsOperator(before.kind)
}

// resetIfBare makes `let x;` forget the value of an earlier cell, which `var x;` would keep.
func (s *scanner) resetIfBare() {
	name, after := s.peek(0), s.peek(1)
	if js.IsIdentifier(name.kind) && after.kind != js.EqToken {
		s.replace(name.end, name.end, " = void 0")
	}
}

// isMethod tells the definition of a method that is named import from a call. The next token is "(".
func (s *scanner) isMethod() bool {
	const maxParameterTokens = 64
	for i := 1; i < maxParameterTokens; i++ {
		if s.peek(i).depth == s.peek(0).depth {
			return s.peek(i+1).kind == js.OpenBraceToken && !s.peek(i+1).newLine
		}
	}
	return false
}

// declaration cuts the source at the specifier of an import or export, if it has one.
func (s *scanner) declaration(keyword token) {
	before, t := keyword, s.next()
	for t.kind != js.StringToken || t.depth > 0 || before.kind != js.FromToken && before.kind != js.ImportToken {
		listEnds := t.kind == js.CloseBraceToken && s.peek(0).kind != js.FromToken
		if listEnds || t.kind == js.ErrorToken || t.kind == js.SemicolonToken {
			return
		}
		before, t = t, s.next()
	}
	s.replace(keyword.start, t.end, "")
	s.result.Imports = append(s.result.Imports, staticImport{s.out.String(), s.source[keyword.start:t.start], s.source[t.start:t.end]})
	s.out.Reset()
	if word := s.peek(0); (word.kind == js.WithToken || s.source[word.start:word.end] == "assert") && s.peek(1).kind == js.OpenBraceToken {
		for t.kind != js.CloseBraceToken && t.kind != js.ErrorToken {
			t = s.next()
		}
		s.copied = t.end
	}
}
