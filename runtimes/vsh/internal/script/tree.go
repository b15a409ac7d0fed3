// Package script reads bash source into the tree that the interpreter runs.
//
// The grammar is parsed by mvdan.cc/sh/v3/syntax. That parser judges the inside
// of a word at once, and wants valid UTF-8, whereas bash takes any bytes and
// finds fault with ${...} or arithmetic only when it runs them. Nor does it know
// aliases. So the source is first cut into tokens here, and the parser is given
// an outline of each command, in which a numbered name stands for each word.
//
// A tree is never changed once it is built, so goroutines may share it.
package script

// Stmt is a command with its redirections.
type Stmt struct {
	Cmd        Command
	Redirects  []*Redirect
	Line       int
	Negated    bool
	Background bool
}

// Command is a pointer to one of the types below.
type Command interface{ command() }

// List is statements that run in turn.
type List []*Stmt

type (
	// Simple is assignments and words.
	Simple struct{ Assigns, Words []*Word }
	// Pipeline has two stages or more.
	Pipeline struct{ Stages List }
	// AndOr joins statements. And[i] tells && from || after Stmts[i].
	AndOr struct {
		Stmts List
		And   []bool
	}
	// Group is { ...; }.
	Group struct{ Body List }
	// Subshell is ( ... ).
	Subshell struct{ Body List }
	// If has a body for each condition.
	If struct {
		Conds, Bodies []List
		Else          List
	}
	// While is also until.
	While struct {
		Cond, Body List
		Until      bool
	}
	// For is also select. Without "in", Words holds "$@".
	For struct {
		Name   string
		Words  []*Word
		Body   List
		Select bool
	}
	// ArithFor is for (( ; ; )).
	ArithFor struct {
		Init, Cond, Step *Word
		Body             List
	}
	// Case is case ... esac.
	Case struct {
		Word *Word
		Arms []Arm
	}
	// Arith is (( ... )).
	Arith struct{ Expr *Word }
	// Cond is [[ ... ]] or a part of it. Op is "&&", "||", "!" or "(" over Terms,
	// or else a test of X and perhaps Y.
	Cond struct {
		Op    string
		Terms []*Cond
		X, Y  *Word
	}
	// Function defines a function. Size is roughly the memory that it holds.
	Function struct {
		Name string
		Body *Stmt
		Size int
	}
	// Time times a statement, which may be nil.
	Time struct {
		Stmt  *Stmt
		Posix bool
	}
	// Coproc runs a statement in the background, with pipes to it in the array Name.
	Coproc struct {
		Name string
		Stmt *Stmt
	}
)

func (*Simple) command()   {}
func (*Pipeline) command() {}
func (*AndOr) command()    {}
func (*Group) command()    {}
func (*Subshell) command() {}
func (*If) command()       {}
func (*While) command()    {}
func (*For) command()      {}
func (*ArithFor) command() {}
func (*Case) command()     {}
func (*Arith) command()    {}
func (*Cond) command()     {}
func (*Function) command() {}
func (*Time) command()     {}
func (*Coproc) command()   {}

// Arm is one branch of a [Case]. End is ";;", ";&" or ";;&".
type Arm struct {
	Patterns []*Word
	Body     List
	End      string
}

// Redirect is one redirection.
type Redirect struct {
	Op string
	// FD is -1 where none is written.
	FD int
	// Var is the name in {name}>file.
	Var    string
	Target *Word
	// Doc is the body of a here-document, whose delimiter is Target.
	Doc *Word
}

// Word is one word before expansion.
type Word struct {
	Raw   string
	Parts []Part
	// Assign is set if the word has the form of an assignment.
	Assign *Assign
	// Plain says that the word expands to Text alone, whatever the shell's state.
	Plain bool
	Text  string
	// Braces says that brace expansion may apply.
	Braces bool
}

// Assign is name[index]+=value. In an array's element Name is empty.
type Assign struct {
	Name   string
	Index  *Word
	Append bool
	// Value is nil for name=(elements).
	Value    *Word
	Elements []*Word
	// Untilded is an element's value for an associative array, where ~ is text.
	Untilded *Word
}

// Kind is the kind of a [Part].
type Kind uint8

// The kinds of part, and the fields that each uses.
const (
	Literal    Kind = iota // Text
	Quoted                 // Text
	Double                 // Parts
	Tilde                  // Text, after the ~
	Parameter              // Param
	Substitute             // Body
	Backquote              // Text, which is parsed when it runs
	Arithmetic             // Parts
	ReadFrom               // Body, as <(...)
	WriteTo                // Body, as >(...)
	Bad                    // Text, an error once it is expanded
)

// Part is a piece of a word.
type Part struct {
	Kind  Kind
	Text  string
	Parts []Part
	Param *Param
	Body  List
}

// Param is a parameter expansion.
type Param struct {
	Name  string
	Index *Word
	// Op is as written, such as ":-", "##", "//" or "@Q". A slice has ":", and
	// ${!prefix*} has "*" or "@".
	Op               string
	Arg, Arg2        *Word
	Length, Indirect bool
	// bareDefault marks ${name-word} and its like outside quotes, whose tildes
	// an assignment has yet to mark.
	bareDefault bool
}

// IsName reports whether s may name a variable.
func IsName(s string) bool { return s != "" && nameLength(s) == len(s) }

func nameLength(s string) int {
	for i := range len(s) {
		if c := s[i]; c != '_' && (c|0x20 < 'a' || c|0x20 > 'z') && (i == 0 || !isDigit(c)) {
			return i
		}
	}
	return len(s)
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }
