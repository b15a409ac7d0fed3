package client

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// reservedWords are those made of letters that bash takes for its own syntax at the start of a command.
var reservedWords = []string{"case", "coproc", "do", "done", "elif", "else", "esac", "fi", "for", "function", "if", "in", "select", "then", "time", "until", "while"}

// Words returns the script that makes bash see exactly these words. It quotes
// only those that need it, so that a filter sees the command as one would type it.
func Words(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		if i == 0 && (strings.Contains(word, "=") || slices.Contains(reservedWords, word)) {
			quoted[i] = quote(word)
		} else {
			quoted[i] = quoteIfNeeded(word)
		}
	}
	return strings.Join(quoted, " ")
}

// Script returns a script that runs text with args as $1 and onwards.
func Script(text string, args ...string) string {
	if !utf8.ValidString(text) {
		text = "eval -- " + quote(text)
	}
	if len(args) == 0 {
		return text
	}
	return "set -- " + Words(args...) + "; " + text
}

func quoteIfNeeded(word string) string {
	special := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_@%+=:,./-", r)
	}
	if word == "" || strings.ContainsFunc(word, special) {
		return quote(word)
	}
	return word
}

func quote(word string) string {
	if utf8.ValidString(word) {
		return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	// JSON carries only UTF-8, so bash has to make the other bytes.
	var escaped strings.Builder
	for _, b := range []byte(word) {
		fmt.Fprintf(&escaped, `\x%02x`, b)
	}
	return "$'" + escaped.String() + "'"
}
