package interp

import (
	"bytes"
	"cmp"
	"errors"
	"strings"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/pattern"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/regex"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/script"
)

// cond returns the status of [[ ]] or a part of it.
func (sh *Shell) cond(c *script.Cond) (status int) {
	switch c.Op {
	case "&&", "||", "(":
		for _, term := range c.Terms {
			if status = sh.cond(term); (status == 0) == (c.Op == "||") || sh.flow != running {
				break
			}
		}
		return status
	case "!":
		return statusOf(sh.cond(c.Terms[0]) != 0)
	}
	numeric := c.Y != nil && c.Op[0] == '-' && !isFileComparison(c.Op)
	x := sh.text(c.X)
	if sh.options.has(optXtrace) && sh.flow == running {
		c = sh.traceCond(c, x)
	}
	switch {
	case sh.flow != running:
		return 1
	case c.Y == nil:
		return statusOf(sh.unaryTest(c.Op[1], x))
	case c.Op == "=~":
		return sh.matchRegexp(x, sh.regexp(c.Y))
	case c.Op == "=" || c.Op == "==" || c.Op == "!=":
		return statusOf(sh.matches(x, c.Y, pattern.Extended) == (c.Op != "!="))
	case numeric:
		y := sh.text(c.Y)
		a, ok := sh.evaluate(x)
		if !ok {
			return 1
		}
		b, ok := sh.evaluate(y)
		return statusOf(ok && compared(c.Op, cmp.Compare(a, b)))
	case c.Op[0] == '-':
		return statusOf(sh.compareFiles(c.Op, x, sh.text(c.Y)))
	}
	return statusOf(compared(c.Op, strings.Compare(x, sh.text(c.Y))))
}

// regexp expands the right side of =~. What is quoted is text, which within
// brackets it is anyway.
func (sh *Shell) regexp(w *script.Word) string {
	x := sh.expander(asText)
	defer x.release()
	x.parts(w.Parts, false)
	var b []byte
	quoted, set := x.quoted, -1
	for i, c := range x.buf {
		if len(quoted) > 0 && quoted[0].end == i {
			quoted = quoted[1:]
		}
		switch isQuoted := len(quoted) > 0 && quoted[0].start <= i; {
		case isQuoted && set < 0 && strings.IndexByte(`\.[]{}()*+?^$|`, c) >= 0:
			b = append(b, '\\')
		case isQuoted:
		case c == '[' && set < 0 && !bytes.HasSuffix(b, []byte{'\\'}):
			set = i
		case c == ']' && set >= 0 && i > set+1 && x.buf[i-1] != ':' && (i > set+2 || x.buf[i-1] != '^'):
			set = -1
		}
		b = append(b, c)
	}
	return string(b)
}

type regexpKey struct {
	src         string
	fold, bytes bool
}

func (sh *Shell) dropRegexps() {
	for _, re := range sh.regexps {
		sh.charge(-re.Held())
	}
	sh.regexps = nil
}

func (sh *Shell) matchRegexp(s, src string) int {
	key := regexpKey{src, sh.options.has(optNocasematch), sh.byteLocale()}
	re := sh.regexps[key]
	if re == nil {
		if len(sh.regexps) == cachedPatterns {
			sh.dropRegexps()
		}
		var err error
		re, err = regex.Compile(sh.ctx, src, regex.Options{Syntax: regex.Extended, IgnoreCase: key.fold, Bytes: key.bytes, Reserve: func(n int64) error {
			sh.charge(n)
			return host{sh}.Afford(0)
		}})
		if err != nil {
			return 2
		} else if sh.regexps == nil {
			sh.regexps = map[regexpKey]*regex.Regexp{}
		}
		sh.regexps[key] = re
	}
	offsets, err := re.Submatch(s, 0)
	if errors.Is(err, regex.ErrTooComplex) {
		sh.errorf("%v", err)
	}
	if err != nil {
		return 2
	}
	groups := make([]element, len(offsets)/2)
	for i := range groups {
		if offsets[2*i] >= 0 {
			groups[i].value = detach(s[offsets[2*i]:offsets[2*i+1]], s)
		}
	}
	sh.storeElements(target{name: "BASH_REMATCH"}, groups, false)
	return statusOf(offsets != nil)
}
