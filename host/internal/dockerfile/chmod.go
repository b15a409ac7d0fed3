package dockerfile

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// modeChange returns the new mode of a file or folder.
type modeChange func(mode int64, isFolder bool) int64

var (
	modeClause = regexp.MustCompile(`^([ugoa]*)((?:[-+=](?:[ugo]|[rwxXst]*))+)$`)
	modeAction = regexp.MustCompile(`[-+=][^-+=]*`)
	modeBits   = map[rune]int64{'u': 0o4700, 'g': 0o2070, 'o': 0o1007, 'a': 0o7777, 'r': 0o444, 'w': 0o222, 'x': 0o111, 's': 0o6000, 't': 0o1000}
)

// parseMode reads the value of --chmod, which is octal or symbolic as for chmod(1). It returns nil for "".
func parseMode(text string) (modeChange, error) {
	if text == "" {
		return nil, nil
	} else if fixed, err := strconv.ParseUint(text, 8, 12); err == nil {
		return func(int64, bool) int64 { return int64(fixed) }, nil
	}
	var clauses [][]string
	for clause := range strings.SplitSeq(text, ",") {
		parts := modeClause.FindStringSubmatch(clause)
		if parts == nil {
			return nil, fmt.Errorf("--chmod=%.40s is no mode, such as 755 or u=rwX,go=rX", text)
		}
		clauses = append(clauses, append(parts[1:2:2], modeAction.FindAllString(parts[2], -1)...))
	}
	return func(mode int64, isFolder bool) int64 {
		for _, clause := range clauses {
			for _, action := range clause[1:] {
				mode = changeMode(mode, isFolder, clause[0], action)
			}
		}
		return mode
	}, nil
}

// changeMode carries out one action, such as "+x", for the classes in who.
func changeMode(mode int64, isFolder bool, who, action string) int64 {
	var classes, bits int64
	for _, class := range who {
		classes |= modeBits[class]
	}
	if who == "" {
		classes = modeBits['a']
	}
	for _, letter := range action[1:] {
		if class := strings.IndexRune("ogu", letter); class >= 0 {
			bits |= (mode >> (3 * class) & 7) * 0o111
		} else if letter == 'X' && (isFolder || mode&0o111 != 0) {
			bits |= 0o111
		} else {
			bits |= modeBits[letter]
		}
	}
	switch action[0] {
	case '-':
		return mode &^ (bits & classes)
	case '=':
		mode &^= classes
	}
	return mode | bits&classes
}
