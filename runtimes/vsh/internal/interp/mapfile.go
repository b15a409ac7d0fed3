package interp

import (
	"slices"
	"strconv"
	"strings"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/quoting"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/script"
)

func (sh *Shell) mapfile(args []string) int {
	f, names, ok := sh.flags(args, "td:n:O:s:u:C:c:")
	if !ok {
		return 2
	}
	var limit, origin, skip, quantum int64 = 0, 0, 0, 5000
	for i, n := range [...]*int64{&limit, &origin, &skip, &quantum} {
		if letter := "nOsc"[i]; f.has(letter) {
			if *n, ok = parseInt(f.value(letter)); !ok || *n < 0 || quantum == 0 {
				return sh.failf(1, "%s: %s: invalid number", args[0], f.value(letter))
			}
		}
	}
	name := append(slices.Clip(names), "MAPFILE")[0]
	if !script.IsName(name) {
		return sh.failf(1, "%s: `%s': not a valid identifier", args[0], name)
	}
	from, delimiter := sh.inputOf(args[0], f)
	t, ok := sh.resolve(name, nil)
	if v := sh.holder(t); v != nil && v.table != nil {
		return sh.failf(1, "%s: %s: not an indexed array", args[0], name)
	}
	if from == nil || !ok || !f.has('O') && !sh.assignArray(name, nil) {
		return 1
	}
	t.indexed = true
	var line []byte
	for n, err := -skip, error(nil); err == nil && (limit == 0 || n < limit) && !sh.halted(); n++ {
		if line, err = sh.readRecord(sh.ctx, from, line[:0], delimiter); len(line) == 0 || n < 0 {
			continue
		}
		if err == nil && f.has('t') {
			line = line[:len(line)-1]
		}
		text, _, _ := strings.Cut(string(line), "\x00")
		if t.index = origin + n; f.has('C') && (n+1)%quantum == 0 {
			sh.evaluateText(f.value('C')+" "+strconv.FormatInt(t.index, 10)+" "+quoting.Single(text), sh.line)
		}
		if t.outside = t.index < 0; !sh.store(t, text, false) {
			return 1
		}
	}
	return 0
}
