package grep

import (
	"errors"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/regex"
)

// rule keeps or leaves out the names that a glob matches.
type rule struct {
	re               *regex.Regexp
	keep, folderOnly bool
}

// decide gives the verdict of the last rule that matches.
func decide(rules []rule, name string, folder bool) (keep, decided bool) {
	for _, r := range slices.Backward(rules) {
		if folder || !r.folderOnly {
			if matched, _ := r.re.Match(name); matched { // an error is the script's end, which the walk sees
				return r.keep, true
			}
		}
	}
	return false, false
}

// compileGlob takes a glob that is malformed to match nothing.
func compileGlob(c *command.Call, pattern string, ignoreCase bool) (*regex.Regexp, error) {
	options := regex.Options{Syntax: regex.Extended, Line: true, IgnoreCase: ignoreCase, Reserve: c.Reserve}
	re, err := regex.Compile(c.Context, pattern, options)
	if _, malformed := errors.AsType[regex.SyntaxError](err); malformed {
		return regex.CompileAny(c.Context, nil, options)
	}
	return re, err
}

// globToRegex translates a glob. For paths, only ** crosses a slash, and braces list choices.
func globToRegex(glob string, paths bool) string {
	var out strings.Builder
	one, braces := ".", 0
	if paths {
		one = "[^/]"
	}
	for i := 0; i < len(glob); i++ {
		rest, b := glob[i:], glob[i]
		switch {
		case paths && strings.HasPrefix(rest, "**/") && (i == 0 || glob[i-1] == '/'):
			out.WriteString("(.*/)?")
			i += 2
		case paths && rest == "**":
			return out.String() + ".+"
		case b == '*':
			out.WriteString(one + "*")
		case b == '?':
			out.WriteString(one)
		case b == '[' && len(rest) > 2 && strings.Contains(rest[2:], "]"):
			end := 2 + strings.Index(rest[2:], "]")
			if rest[end-1] == ':' && strings.Contains(rest[end+1:], "]") {
				end += 1 + strings.Index(rest[end+1:], "]")
			}
			out.WriteString(strings.Replace(rest[:2], "!", "^", 1) + rest[2:end+1])
			i += end
		case paths && b == '{' && strings.Contains(rest, "}"):
			out.WriteByte('(')
			braces++
		case braces > 0 && b == ',':
			out.WriteByte('|')
		case braces > 0 && b == '}':
			out.WriteByte(')')
			braces--
		default:
			if b == '\\' && len(rest) > 1 {
				i++
			}
			if strings.IndexByte(`\.+*?()|[{^$`, glob[i]) >= 0 {
				out.WriteByte('\\')
			}
			out.WriteByte(glob[i])
		}
	}
	return out.String()
}

// ignoreRule reads a line of a .gitignore file, whose "!" keeps a name.
func ignoreRule(c *command.Call, glob string, ignoreCase bool) (r rule, err error) {
	glob, r.keep = strings.CutPrefix(glob, "!")
	glob, r.folderOnly = strings.CutSuffix(glob, "/")
	if !strings.Contains(glob, "/") {
		glob = "**/" + glob
	}
	r.re, err = compileGlob(c, globToRegex(strings.TrimPrefix(glob, "/"), true), ignoreCase)
	return r, err
}
