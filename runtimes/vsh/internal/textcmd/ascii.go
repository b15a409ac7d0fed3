package textcmd

func isDigit(b byte) bool { return b-'0' < 10 }
func isAlpha(b byte) bool { return (b|0x20)-'a' < 26 }
func isPrint(b byte) bool { return b-' ' < 0x5f }

// isBlank counts a newline too, which a record can hold under -z.
func isBlank(b byte) bool { return b == ' ' || b == '\t' || b == '\n' }

func toUpper(b byte) byte {
	if b-'a' < 26 {
		return b - 0x20
	}
	return b
}

func skipBlanks(line []byte, at int) int {
	for at < len(line) && isBlank(line[at]) {
		at++
	}
	return at
}

// skipField passes the blanks at a position, and the word after them.
func skipField(line []byte, at int) int {
	for at = skipBlanks(line, at); at < len(line) && !isBlank(line[at]); {
		at++
	}
	return at
}

func compareFolded(a, b []byte) int {
	for i := range min(len(a), len(b)) {
		if d := int(toUpper(a[i])) - int(toUpper(b[i])); d != 0 {
			return d
		}
	}
	return len(a) - len(b)
}
