package client

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// Words returns the script that makes bash see exactly these words.
func Words(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = quote(word)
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
