package tomlfile

import (
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/BurntSushi/toml"
)

var (
	// bareText is a value such as 512MB or ~/work, which TOML takes only in quotes.
	bareText  = regexp.MustCompile(`^\s*[\w.-]+\s*=\s*([^\s"'\[{#][^"#]*?)\s*(?:#.*)?$`)
	bareValue = regexp.MustCompile(`^(true|false|[-+]?[\d_.,]+)$`)
	wrongType = regexp.MustCompile(`^incompatible types: TOML value has type (\S+)(?: \{\})?; destination has type (\S+)$`)
)

// hint says how to mend a line that does not parse, where the mistake is a usual one.
func (f *File) hint(at toml.Position) string {
	lines := strings.Split(f.text, "\n")
	if at.Line < 1 || at.Line > len(lines) {
		return ""
	}
	line := strings.TrimSuffix(lines[at.Line-1], "\r")
	if _, err := toml.Decode(line, new(Table)); err == nil {
		return ""
	}
	bare := bareText.FindStringSubmatch(line)
	switch {
	case !utf8.ValidString(line), strings.Contains(line, "\x00"):
		return "; save the file as UTF-8"
	case strings.ContainsAny(line, "“”„‘’"):
		return `; use straight quotes, like "this"`
	case strings.Contains(line, "\u00a0"):
		return "; the line has a no-break space, so type its spaces again"
	case strings.Contains(line, "\r"):
		return "; save the file with LF or CRLF line ends"
	case bare != nil && bareValue.MatchString(strings.ToLower(bare[1])):
		return "; write numbers like 10000 or 1.5, and true and false in lower case"
	case bare != nil:
		return `; text goes in quotes, like "64 MiB"` // not its own value, which may be a token
	}
	return ""
}

// plainTypes rewords the library's complaint about a type, which names those of Go.
func plainTypes(message string) string {
	m := wrongType.FindStringSubmatch(message)
	if m == nil {
		return message
	}
	wanted, known := map[string]string{
		"string": "text in quotes", "integer": "a whole number, without quotes", "float": "a number, without quotes",
		"boolean": "true or false, without quotes", "slice": `a list, like ["a", "b"]`, "map": "a table",
	}[m[2]]
	if !known {
		return message
	}
	return "must be " + wanted
}
