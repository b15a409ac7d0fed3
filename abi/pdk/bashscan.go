package pdk

import (
	"slices"
	"strings"
)

// maxScanned is the size of the longest script that [findLastCommand] reads.
const maxScanned = 32 << 10

var (
	// structureWords begin commands after which a script is no plain list, or is traced.
	structureWords = strings.Fields("if for while until case select function time coproc { [[ ! trap alias shopt")
	// shellWords are builtins that run other commands, or depend on how they are called.
	shellWords = strings.Fields("eval source . command builtin exec exit return export declare typeset local readonly set let")
)

// lastCommand is the simple command with which a script ends.
type lastCommand struct {
	// start is its offset, and lineEnd that of the end of its line.
	start, lineEnd int
	// alone says that the script has no other.
	alone bool
	// assignments are those before its words.
	assignments, words []string
}

// deferred returns bash that expands the command's words, for the caller to run.
func (c lastCommand) deferred() string {
	text := "{ " + lastVariable + "=(" + strings.Join(c.words, " ") + ");"
	for _, assignment := range c.assignments {
		text += assignment + ";export " + assignedName(assignment) + ";"
	}
	return text + "}"
}

// findLastCommand finds a last command that bash could replace itself with. It
// understands only lists and pipelines of simple commands, and reports false for
// any other script, such as one with parentheses or a here-document.
func findLastCommand(script string) (last lastCommand, ok bool) {
	if len(script) > maxScanned {
		return last, false
	}
	var current lastCommand
	commands, piped, redirected := 0, false, false
	finish := func(at int) {
		if !current.isEmpty() || redirected {
			commands++
			last, ok = current, !piped && !redirected && len(current.words) > 0
			last.lineEnd, last.alone = at, commands == 1
			piped = false
		}
		current, redirected = lastCommand{}, false
	}
	for i, wantsFile := 0, false; i < len(script); {
		switch rest := script[i:]; {
		case wantsFile && strings.IndexByte("\n;&|#", rest[0]) >= 0, !redirected && current.isEmpty() && strings.IndexByte(";&|", rest[0]) >= 0:
			return last, false // bash's syntax error must quote the script as it was written
		case rest[0] == ' ' || rest[0] == '\t':
			i++
		case strings.HasPrefix(rest, "\\\n"):
			i += 2
		case rest[0] == '#':
			i += strings.IndexByte(rest+"\n", '\n')
		case rest[0] == '\n' || rest[0] == ';':
			finish(i)
			i++
		case strings.HasPrefix(rest, "&&") || strings.HasPrefix(rest, "||"):
			finish(i)
			ok, i = false, i+2
		case strings.HasPrefix(rest, "<<"):
			return last, false
		case strings.HasPrefix(rest, ">&") || strings.HasPrefix(rest, "<&") || strings.HasPrefix(rest, "&>") || strings.HasPrefix(rest, ">|"):
			redirected, wantsFile, i = true, true, i+2
		case rest[0] == '<' || rest[0] == '>':
			redirected, wantsFile, i = true, true, i+1
		case rest[0] == '|' || rest[0] == '&':
			finish(i)
			ok, piped, i = false, true, i+1
		default:
			word := rest[:wordLength(rest)]
			if word == "" || !current.add(word, i) {
				return last, false
			}
			wantsFile, i = false, i+len(word)
		}
	}
	finish(len(script))
	// What follows the command is dropped, so it must not be a syntax error.
	return last, ok && last.runsProgram() && isBlank(strings.TrimPrefix(script[last.lineEnd:], ";"))
}

func (c lastCommand) isEmpty() bool { return len(c.assignments)+len(c.words) == 0 }

// add appends a word at an offset, and reports whether the script can still be understood.
func (c *lastCommand) add(word string, at int) bool {
	if c.isEmpty() {
		c.start = at
	}
	if len(c.words) == 0 && assignedName(word) != "" {
		c.assignments = append(c.assignments, word)
		return true
	}
	c.words = append(c.words, word)
	traces := c.words[0] == "set" && strings.ContainsAny(word, "xv")
	return !traces && !slices.Contains(structureWords, c.words[0])
}

func (c lastCommand) runsProgram() bool {
	subscript := func(word string) bool { return word[0] == '[' } // as an array would read it
	return !strings.ContainsAny(c.words[0], `'"\$=`) && !slices.Contains(shellWords, c.words[0]) && !slices.ContainsFunc(c.words, subscript)
}

// isBlank reports whether text has nothing but white space and comments.
func isBlank(text string) bool {
	for line := range strings.Lines(text) {
		if line = strings.Trim(line, " \t\n"); line != "" && line[0] != '#' {
			return false
		}
	}
	return true
}

// assignedName returns the variable that a word sets, or "".
func assignedName(word string) string {
	name, _, found := strings.Cut(word, "=")
	if !found || name == "" || name[0] <= '9' || strings.Trim(name, nameBytes) != "" {
		return ""
	}
	return name
}

const nameBytes = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

// wordLength returns the length of the word that text starts with, or 0 if that
// has anything beyond quotes and plain variables.
func wordLength(text string) int {
	inDoubleQuotes := false
	for i := 0; i < len(text); i++ {
		switch c, rest := text[i], text[i+1:]; {
		case c == '\\' && rest != "":
			i++
		case c == '\\' || c == '`' || c == '$' && rest != "" && strings.IndexByte("(['", rest[0]) >= 0:
			return 0
		case c == '$' && strings.HasPrefix(rest, "{"):
			if !strings.HasPrefix(strings.TrimLeft(rest[1:], nameBytes), "}") {
				return 0
			}
		case c == '"':
			inDoubleQuotes = !inDoubleQuotes
		case inDoubleQuotes:
		case c == '\'':
			length := strings.IndexByte(rest, '\'')
			if length < 0 {
				return 0
			}
			i += length + 1
		case c == '(' || c == ')':
			return 0
		case strings.IndexByte(" \t\n;&|<>", c) >= 0:
			return i
		}
	}
	if inDoubleQuotes {
		return 0
	}
	return len(text)
}
