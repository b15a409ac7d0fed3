package interp

import (
	"fmt"
	"io/fs"
	"strconv"
	"strings"
)

func (sh *Shell) setUmask(args []string) int {
	f, args, ok := sh.flags(args, "pS")
	if !ok {
		return 2
	}
	if len(args) > 0 {
		mask, err := strconv.ParseUint(args[0], 8, 12)
		if err != nil {
			allowed, ok := symbolicMode(args[0], ^sh.umask&fs.ModePerm)
			if !ok {
				return sh.failf(1, "umask: %s: invalid mode", args[0])
			}
			mask = uint64(^allowed)
		}
		if sh.umask = fs.FileMode(mask) & fs.ModePerm; !f.has('S') {
			return 0
		}
	}
	text := fmt.Sprintf("%04o", uint32(sh.umask))
	if f.has('S') {
		s := (^sh.umask & fs.ModePerm).String()
		text = strings.ReplaceAll("u="+s[1:4]+",g="+s[4:7]+",o="+s[7:], "-", "")
	}
	if f.has('p') && f.has('S') {
		text = "umask -S " + text
	} else if f.has('p') {
		text = "umask " + text
	}
	sh.print(text + "\n")
	return 0
}

func symbolicMode(text string, mode fs.FileMode) (fs.FileMode, bool) {
	for clause := range strings.SplitSeq(text, ",") {
		change := strings.TrimLeft(clause, "ugoa")
		if change == "" || strings.Trim(change[1:], "rwx") != "" {
			return 0, false
		}
		var who, bits fs.FileMode
		for _, c := range clause[:len(clause)-len(change)] {
			who |= [...]fs.FileMode{0o700, 0o70, 0o7, 0o777}[strings.IndexRune("ugoa", c)]
		}
		if who == 0 {
			who = fs.ModePerm
		}
		for _, c := range change[1:] {
			bits |= 0o111 << strings.IndexRune("xwr", c) & who
		}
		switch change[0] {
		case '+':
			mode |= bits
		case '-':
			mode &^= bits
		case '=':
			mode = mode&^who | bits
		default:
			return 0, false
		}
	}
	return mode, true
}

// ulimit shows the limits that have a counterpart here. None can be set from within.
func (sh *Shell) ulimit(args []string) int {
	f, values, ok := sh.flags(args, "HSacdflmnstuv")
	switch {
	case !ok:
		return 2
	case len(values) > 0 && (values[0] != "0" || !f.has('c')):
		return sh.failf(1, "ulimit: cannot modify limit: the virtual shell's limits are set by its host")
	case len(values) > 0:
		return 0
	}
	limits := sh.meter.Limits
	if f.minus&^(flagBit('H')|flagBit('S')) == 0 {
		f.minus = flagBit('f')
	}
	for _, row := range [...]struct {
		letter      byte
		label       string
		limit, unit int64
	}{
		{'c', "core file size (blocks)", 0, 1}, {'d', "data seg size (kbytes)", limits.Memory, 1024}, {'f', "file size (blocks)", limits.FileBytes, 1024},
		{'l', "max locked memory (kbytes)", 0, 1}, {'m', "max memory size (kbytes)", limits.Memory, 1024}, {'n', "open files", maxDescriptors, 1},
		{'s', "stack size (kbytes)", maxNest * nestCost, 1024}, {'t', "cpu time (seconds)", int64(limits.Time), 1e9}, {'u', "max user processes", limits.Jobs, 1},
		{'v', "virtual memory (kbytes)", limits.Memory, 1024},
	} {
		text := strconv.FormatInt(row.limit/row.unit, 10)
		if row.limit < 0 {
			text = "unlimited"
		}
		if f.has('a') {
			sh.print(fmt.Sprintf("%-28s(-%c) %s\n", row.label, row.letter, text))
		} else if f.has(row.letter) {
			sh.print(text + "\n")
		}
	}
	return 0
}
