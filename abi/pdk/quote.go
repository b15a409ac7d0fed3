package pdk

import "strings"

// Quote returns s as one word of a shell's command line, whatever it holds.
func Quote(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }
