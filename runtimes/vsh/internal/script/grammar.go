package script

import (
	"bytes"
	"errors"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// parse has the outline parsed, and puts the words back.
func (o *outline) parse() List {
	o.negateNothing()
	if len(o.text) == 0 {
		return nil
	}
	// Most lines are one simple command, which has no grammar to speak of.
	if len(bytes.Trim(o.text, "w0123456789> ")) == 0 {
		return List{o.simple()}
	}
	file, err := syntax.NewParser().Parse(bytes.NewReader(o.text), "")
	if failure, ok := errors.AsType[syntax.ParseError](err); ok {
		o.failf("syntax error: %s", failure.Text)
	} else if err != nil {
		o.failf("syntax error: %v", err)
	}
	return o.list(file.Stmts)
}

func (o *outline) simple() *Stmt {
	cmd := new(Simple)
	s := &Stmt{Cmd: cmd, Line: o.tokens[0].line}
	if len(o.tokens) > 1 && !o.tokens[0].assigns {
		s.Line = o.tokens[1].line
	}
	for _, t := range o.tokens {
		if t.redirect != nil {
			s.Redirects = append(s.Redirects, t.redirect)
		} else {
			cmd.add(t)
		}
	}
	return s
}

func (s *Simple) add(t token) {
	if t.assigns {
		s.Assigns = append(s.Assigns, t.word)
	} else {
		s.Words = append(s.Words, t.word)
	}
}

func (o *outline) named(name string) token {
	i, err := strconv.Atoi(strings.TrimPrefix(name, "w"))
	if err != nil || i < 0 || i >= len(o.tokens) {
		o.unexpected(name)
	}
	return o.tokens[i]
}

func (o *outline) token(node syntax.Node) token {
	w, ok := node.(*syntax.Word)
	if !ok || w == nil {
		o.unexpected("(")
	}
	return o.named(w.Lit())
}

func (o *outline) wordOf(t token) *Word {
	if t.word == nil {
		o.unexpected("(")
	}
	return t.word
}

func (o *outline) words(nodes []*syntax.Word) []*Word {
	words := make([]*Word, len(nodes))
	for i, node := range nodes {
		words[i] = o.wordOf(o.token(node))
	}
	return words
}

func (o *outline) list(nodes []*syntax.Stmt) List {
	list := make(List, len(nodes))
	for i, node := range nodes {
		list[i] = o.stmt(node)
	}
	return list
}

func (o *outline) body(nodes []*syntax.Stmt) List {
	if len(nodes) == 0 {
		o.failf("syntax error: a compound command is empty")
	}
	return o.list(nodes)
}

func (o *outline) stmt(node *syntax.Stmt) *Stmt {
	s := &Stmt{Negated: node.Negated, Background: node.Background}
	for _, redirect := range node.Redirs {
		t := o.token(redirect.Word)
		if t.redirect == nil {
			o.unexpected(">")
		}
		s.Redirects, s.Line = append(s.Redirects, t.redirect), t.line
	}
	s.Cmd = o.command(node.Cmd, s)
	return s
}

func (o *outline) command(node syntax.Command, s *Stmt) Command {
	switch node := node.(type) {
	case nil:
		return new(Simple)
	case *syntax.CallExpr:
		cmd := new(Simple)
		for i, arg := range node.Args {
			t := o.token(arg)
			// Bash notes the line once it has seen that no "(" follows a name.
			if o.wordOf(t); i == 0 || i == 1 && len(cmd.Assigns) == 0 {
				s.Line = t.line
			}
			cmd.add(t)
		}
		return cmd
	case *syntax.BinaryCmd:
		return o.chain(node)
	case *syntax.Block:
		return &Group{Body: o.body(node.Stmts)}
	case *syntax.Subshell:
		body := o.body(node.Stmts)
		s.Line = body[len(body)-1].Line
		return &Subshell{Body: body}
	case *syntax.IfClause:
		cmd := new(If)
		for ; node != nil && node.ThenPos.IsValid(); node = node.Else {
			cmd.Conds, cmd.Bodies = append(cmd.Conds, o.body(node.Cond)), append(cmd.Bodies, o.body(node.Then))
		}
		if node != nil {
			cmd.Else = o.body(node.Then)
		}
		return cmd
	case *syntax.WhileClause:
		return &While{Cond: o.body(node.Cond), Body: o.body(node.Do), Until: node.Until}
	case *syntax.ForClause:
		return o.loop(node, s)
	case *syntax.CaseClause:
		t := o.token(node.Word)
		cmd := &Case{Word: o.wordOf(t)}
		for _, item := range node.Items {
			cmd.Arms = append(cmd.Arms, Arm{Patterns: o.words(item.Patterns), Body: o.list(item.Stmts), End: item.Op.String()})
		}
		s.Line = t.line
		return cmd
	case *syntax.ArithmCmd:
		if t := o.token(node.X); t.cmd != nil {
			s.Line = t.line
			return t.cmd
		}
	case *syntax.FuncDecl:
		return o.function(node, s)
	case *syntax.TimeClause:
		cmd := &Time{Posix: node.PosixFormat}
		if node.Stmt != nil {
			cmd.Stmt = o.stmt(node.Stmt)
		}
		return cmd
	case *syntax.CoprocClause:
		cmd := &Coproc{Name: "COPROC", Stmt: o.stmt(node.Stmt)}
		if node.Name != nil {
			cmd.Name = o.wordOf(o.token(node.Name)).Raw
		}
		return cmd
	}
	o.failf("syntax error: not a command of bash")
	return nil
}

// chain flattens && and ||, or pipes, so that their length adds no depth.
func (o *outline) chain(node *syntax.BinaryCmd) Command {
	isPipe := func(n *syntax.BinaryCmd) bool { return n.Op == syntax.Pipe || n.Op == syntax.PipeAll }
	links := []*syntax.BinaryCmd{node}
	for {
		left := links[len(links)-1].X
		next, ok := left.Cmd.(*syntax.BinaryCmd)
		if !ok || isPipe(next) != isPipe(node) || left.Negated {
			break
		}
		links = append(links, next)
	}
	slices.Reverse(links)
	stmts, and := List{o.stmt(links[0].X)}, []bool(nil)
	for _, link := range links {
		if link.Op == syntax.PipeAll {
			last := stmts[len(stmts)-1]
			last.Redirects = append(last.Redirects, &Redirect{Op: ">&", FD: 2, Target: newWord("1", []Part{{Text: "1"}})})
		}
		stmts, and = append(stmts, o.stmt(link.Y)), append(and, link.Op == syntax.AndStmt)
	}
	if isPipe(node) {
		return &Pipeline{Stages: stmts}
	}
	return &AndOr{Stmts: stmts, And: and}
}

func (o *outline) loop(node *syntax.ForClause, s *Stmt) Command {
	if header, ok := node.Loop.(*syntax.CStyleLoop); ok {
		t := o.token(header.Init)
		cmd, ok := t.cmd.(*ArithFor)
		if !ok {
			o.unexpected("((")
		}
		cmd.Body, s.Line = o.body(node.Do), t.line
		return cmd
	}
	header := node.Loop.(*syntax.WordIter)
	t := o.named(header.Name.Value)
	cmd := &For{Name: o.wordOf(t).Raw, Words: o.words(header.Items), Body: o.body(node.Do), Select: node.Select}
	if s.Line = t.line; !header.InPos.IsValid() {
		cmd.Words = []*Word{{Raw: `"$@"`, Parts: []Part{{Kind: Double, Parts: []Part{{Kind: Parameter, Param: &Param{Name: "@"}}}}}}}
	}
	return cmd
}

func (o *outline) function(node *syntax.FuncDecl, s *Stmt) Command {
	if node.Name == nil {
		o.unexpected("(")
	}
	t := o.named(node.Name.Value)
	s.Line = t.line
	cmd := &Function{Name: o.wordOf(t).Raw, Body: o.stmt(node.Body), Size: int(*o.cost-t.cost) + tokenCost}
	if end := bytes.LastIndexByte(o.text[:min(int(node.End().Offset()), len(o.text))], 'w'); end >= 0 {
		digits := o.text[end+1:]
		digits = digits[:len(digits)-len(bytes.TrimLeft(digits, "0123456789"))]
		if last, err := strconv.Atoi(string(digits)); err == nil {
			cmd.Size = int(o.tokens[last].cost-t.cost) + tokenCost
		}
	}
	// A function keeps all the source alive, which the first one answers for.
	cmd.Size, o.kept = cmd.Size+max(len(o.src)-o.kept, 0), len(o.src)
	// The parser takes "f() { :; } && f" for one body, where bash ends the
	// definition at the brace.
	holder, whole := &cmd.Body, cmd.Body
	for {
		switch body := (*holder).Cmd.(type) {
		case *AndOr:
			holder = &body.Stmts[0]
			continue
		case *Pipeline:
			holder = &body.Stages[0]
			continue
		case *Simple, *Function, *Time, *Coproc:
			o.failf("syntax error: the body of a function must be a compound command")
		}
		break
	}
	if holder == &cmd.Body {
		return cmd
	}
	cmd.Body, *holder = *holder, &Stmt{Cmd: cmd, Line: t.line}
	return whole.Cmd
}
