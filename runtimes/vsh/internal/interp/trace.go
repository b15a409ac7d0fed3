package interp

import (
	"cmp"
	"strings"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/quoting"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/script"
)

// trace prints a line for "set -x".
func (sh *Shell) trace(line string) {
	sh.options.set(optXtrace, false)
	prefix := sh.prompt(sh.get("PS4"))
	sh.options.set(optXtrace, true)
	if prefix != "" {
		prefix = strings.Repeat(prefix[:runeOffset(prefix, 1)], sh.traceDepth) + prefix
	}
	to := sh.fds.get(2)
	if fd, ok := parseInt(sh.get("BASH_XTRACEFD")); ok && sh.fds.get(int(fd)) != nil {
		to = sh.fds.get(int(fd))
	}
	_, _ = sh.write(to, []byte(prefix+line+"\n")) // as in bash, a trace may be lost
}

func (sh *Shell) traceWords(words []string) {
	if !sh.fitsQuoted(words...) {
		return
	}
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = quoting.Trace(word)
	}
	sh.trace(strings.Join(quoted, " "))
}

func (sh *Shell) traceAssignment(w *script.Word, value string) {
	if !sh.options.has(optXtrace) || !sh.fitsQuoted(value) {
		return
	}
	if value != "" {
		value = quoting.Trace(value)
	}
	sh.trace(w.Raw[:strings.IndexByte(w.Raw, '=')+1] + value)
}

// traceCond traces a test, and returns it with its right side expanded, so that
// this happens only once.
func (sh *Shell) traceCond(c *script.Cond, x string) *script.Cond {
	if x = cmp.Or(x, "''"); c.Y == nil {
		sh.trace("[[ " + c.Op + " " + x + " ]]")
		return c
	}
	e := sh.expander(asText)
	defer e.release()
	e.parts(c.Y.Parts, false)
	y, done := &script.Word{Text: string(e.buf)}, 0
	var shown strings.Builder
	for _, q := range append(e.quoted, span{len(e.buf), len(e.buf)}) {
		y.Parts = append(y.Parts, script.Part{Text: y.Text[done:q.start]}, script.Part{Kind: script.Quoted, Text: y.Text[q.start:q.end]})
		shown.WriteString(y.Text[done:q.start])
		for _, r := range y.Text[q.start:q.end] {
			if c.Op == "=" || c.Op == "==" || c.Op == "!=" {
				shown.WriteByte('\\')
			}
			shown.WriteRune(r)
		}
		done = q.end
	}
	sh.trace("[[ " + x + " " + c.Op + " " + cmp.Or(shown.String(), "''") + " ]]")
	return &script.Cond{Op: c.Op, X: c.X, Y: y}
}
