package script

import (
	"slices"
	"strconv"
	"strings"
)

// printer lays out commands as bash does for "declare -f".
type printer struct {
	strings.Builder
	indent int
	docs   []*Redirect
	// flat keeps a list on one line, as outside a function.
	flat bool
}

// Summary returns what BASH_COMMAND holds while the statement runs.
func (s *Stmt) Summary() string {
	switch c := s.Cmd.(type) {
	case *For:
		return c.Header()
	case *Case:
		return "case " + c.Word.Raw + " in "
	}
	return (&Stmt{Cmd: s.Cmd, Redirects: s.Redirects}).String()
}

// String returns the statement as "jobs" shows it.
func (s *Stmt) String() string {
	p := printer{flat: true}
	p.stmt(s)
	return p.String()
}

// String returns the definition as "declare -f" shows it.
func (f *Function) String() string {
	var p printer
	p.function(f)
	p.flushDocs()
	return p.String()
}

func (p *printer) put(texts ...string) {
	for _, text := range texts {
		p.WriteString(text)
	}
}

func (p *printer) flushDocs() bool {
	docs := p.docs
	for _, doc := range docs {
		delimiter, _ := delimiterOf(doc.Target)
		p.put("\n", doc.Doc.Raw, delimiter)
	}
	if p.docs = nil; len(docs) > 0 {
		p.put("\n")
	}
	return len(docs) > 0
}

func (p *printer) line(text string) { p.put("\n", strings.Repeat("    ", p.indent), text) }

// terminate ends a statement that something follows.
func (p *printer) terminate(s *Stmt) {
	if !p.flushDocs() && !s.Background {
		p.put(";")
	}
}

func (p *printer) list(list List) {
	for i, s := range list {
		if i > 0 {
			if p.terminate(list[i-1]); p.flat || list[i-1].Background {
				p.put(" ")
			} else {
				p.line("")
			}
		}
		if p.stmt(s); s.Background {
			p.put(" &")
		}
	}
}

func (p *printer) clause(list List, after string) {
	p.list(list)
	p.terminate(list[len(list)-1])
	p.put(after)
}

func (p *printer) block(list List, terminated bool, closer string) {
	p.indent++
	p.line("")
	if p.list(list); terminated {
		p.terminate(list[len(list)-1])
	}
	p.flushDocs()
	p.indent--
	p.line(closer)
}

func (p *printer) words(words []*Word, separator string) {
	for i, w := range words {
		if i > 0 {
			p.put(separator)
		}
		p.put(w.Raw)
	}
}

func (p *printer) function(f *Function) {
	p.put(f.Name, " () ")
	p.line("{ ")
	if group, ok := f.Body.Cmd.(*Group); ok {
		p.block(group.Body, false, "}")
		p.redirects(f.Body.Redirects, true)
	} else {
		p.block(List{f.Body}, false, "}")
	}
}

func (p *printer) stmt(s *Stmt) {
	if s.Negated {
		p.put("! ")
	}
	before := p.Len()
	p.command(s.Cmd)
	p.redirects(s.Redirects, p.Len() > before)
}

func (p *printer) redirects(redirects []*Redirect, spaced bool) {
	for i, r := range redirects {
		if spaced || i > 0 {
			p.put(" ")
		}
		usual, duplicates := 1, r.Op == ">&" || r.Op == "<&"
		if r.Op[0] == '<' {
			usual = 0
		}
		_, err := strconv.Atoi(r.Target.Raw)
		switch {
		case r.Var != "":
			p.put("{", r.Var, "}")
		case r.FD >= 0 && r.FD != usual:
			p.put(strconv.Itoa(r.FD))
		case duplicates && (err == nil || r.Target.Raw == "-"):
			p.put(strconv.Itoa(usual))
		}
		if p.put(r.Op); r.Doc != nil {
			p.docs = append(p.docs, r)
		} else if !duplicates {
			p.put(" ")
		}
		p.put(r.Target.Raw)
	}
}

func (p *printer) command(cmd Command) {
	switch c := cmd.(type) {
	case *Simple:
		p.words(slices.Concat(c.Assigns, c.Words), " ")
	case *Pipeline:
		for i, stage := range c.Stages {
			if i > 0 {
				p.put(" | ")
			}
			p.stmt(stage)
		}
	case *AndOr:
		p.stmt(c.Stmts[0])
		for i, and := range c.And {
			if and {
				p.put(" && ")
			} else {
				p.put(" || ")
			}
			p.stmt(c.Stmts[i+1])
		}
	case *Group:
		if p.put("{ "); p.flat {
			p.clause(c.Body, " }")
		} else {
			p.block(c.Body, false, "}")
		}
	case *Subshell:
		p.put("( ")
		p.list(c.Body)
		p.flushDocs()
		p.put(" )")
	case *If:
		p.ifChain(c)
	case *While:
		if c.Until {
			p.put("until ")
		} else {
			p.put("while ")
		}
		p.clause(c.Cond, " do")
		p.block(c.Body, true, "done")
	case *For:
		p.put(c.Header(), ";")
		p.line("do")
		p.block(c.Body, true, "done")
	case *ArithFor:
		p.put("for ((", c.Init.Raw, "; ", c.Cond.Raw, "; ", c.Step.Raw, "))")
		p.line("do")
		p.block(c.Body, true, "done")
	case *Case:
		p.arms(c)
	case *Arith:
		p.put("((", c.Expr.Raw, "))")
	case *Cond:
		p.put("[[ ")
		p.cond(c)
		p.put(" ]]")
	case *Function:
		p.put("function ")
		p.function(c)
	case *Time:
		if p.put("time "); c.Posix {
			p.put("-p ")
		}
		if c.Stmt != nil {
			p.stmt(c.Stmt)
		}
	case *Coproc:
		if _, simple := c.Stmt.Cmd.(*Simple); simple {
			p.put("coproc ")
		} else {
			p.put("coproc ", c.Name, " ")
		}
		p.stmt(c.Stmt)
	}
}

// Header returns the loop's first line, as a trace shows it.
func (f *For) Header() string {
	var p printer
	if f.Select {
		p.put("select ", f.Name, " in ")
	} else {
		p.put("for ", f.Name, " in ")
	}
	p.words(f.Words, " ")
	return p.String()
}

// ifChain prints each elif as an if within else, as bash does, unless there are
// so many that the indentation would outgrow the text.
func (p *printer) ifChain(c *If) {
	nested := len(c.Conds) < 64
	for i, cond := range c.Conds {
		p.put("if ")
		p.clause(cond, " then")
		switch last := i == len(c.Conds)-1; {
		case !last && nested:
			p.block(c.Bodies[i], true, "else")
			p.indent++
			p.line("")
		case !last:
			p.block(c.Bodies[i], true, "el")
		case c.Else != nil:
			p.block(c.Bodies[i], true, "else")
			p.block(c.Else, true, "fi")
		default:
			p.block(c.Bodies[i], true, "fi")
		}
	}
	for i := 1; nested && i < len(c.Conds); i++ {
		p.put(";")
		p.indent--
		p.line("fi")
	}
}

func (p *printer) arms(c *Case) {
	p.put("case ", c.Word.Raw, " in ")
	p.indent++
	for _, arm := range c.Arms {
		p.line("")
		p.words(arm.Patterns, " | ")
		if p.put(")"); len(arm.Body) > 0 {
			p.block(arm.Body, false, arm.End)
		} else {
			p.put("\n")
			p.line(arm.End)
		}
	}
	p.indent--
	p.line("esac")
}

func (p *printer) cond(c *Cond) {
	switch {
	case c.Y != nil:
		p.put(c.X.Raw, " ", c.Op, " ", c.Y.Raw)
	case c.X != nil:
		p.put(c.Op, " ", c.X.Raw)
	case len(c.Terms) == 1:
		p.put(c.Op, " ")
		if p.cond(c.Terms[0]); c.Op == "(" {
			p.put(" )")
		}
	default:
		for i, term := range c.Terms {
			if i > 0 {
				p.put(" ", c.Op, " ")
			}
			p.cond(term)
		}
	}
}
