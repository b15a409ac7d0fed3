package interp

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// The history keeps this many commands, each of at most this length.
const historyLines, historyLength = 500, 16 << 10

func (sh *Shell) remember(text string) {
	if text = strings.TrimSuffix(text, "\n"); isBlank(text) || len(text) > historyLength || !sh.options.has(optHistory) && sh.interactive {
		return
	}
	for ignored := range strings.SplitSeq(sh.get("HISTIGNORE"), ":") {
		if sh.compile(ignored, 0).Match(text, sh.halted) {
			return
		}
	}
	sh.history = append(sh.history[max(len(sh.history)-historyLines+1, 0):], strings.Clone(text))
}

// showHistory is the builtin history. No file is read or written.
func (sh *Shell) showHistory(args []string) int {
	f, args, ok := sh.flags(args, "acd:nprsw")
	n, valid := parseInt(cmp.Or(f.value('d'), strings.Join(args, " "), strconv.Itoa(historyLines)))
	switch {
	case !ok:
		return 2
	case f.has('c'):
		sh.history = nil
	case f.has('s'):
		sh.remember(strings.Join(args, " "))
	case f.has('d') && valid && n > 0 && n <= int64(len(sh.history)):
		sh.history = slices.Concat(sh.history[:n-1], sh.history[n:])
	case f.has('d'):
		return sh.failf(1, "history: %s: history position out of range", f.value('d'))
	case f.minus != 0:
	case !valid:
		return sh.failf(1, "history: %s: numeric argument required", args[0])
	default:
		for i, line := range sh.history {
			if int64(len(sh.history)-i) <= n {
				sh.print(fmt.Sprintf("%5d  %s\n", i+1, line))
			}
		}
	}
	return 0
}
