// Package regex matches the regular expressions of GNU's tools and of awk, and
// Perl's. Go's regexp has no back-references or word edges, cannot be stopped,
// and is several times slower than the lazy automaton that is built here.
package regex

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"unicode/utf8"
	"unsafe"
)

// Syntax is a dialect of patterns.
type Syntax int

// All but Perl and Ripgrep prefer the longest of the leftmost matches.
const (
	Basic Syntax = iota
	Extended
	Fixed
	// Awk is Extended with C's escapes, and \y for a word's edge.
	Awk
	Perl
	// Ripgrep is Perl with Unicode's \w, and neither lookarounds nor back-references.
	Ripgrep
)

// Options says how a pattern is read.
type Options struct {
	Syntax     Syntax
	IgnoreCase bool
	// Multiline has ^ and $ match at a newline, which "." then does not match.
	Multiline bool
	// Bytes makes each byte a character, as in the C locale.
	Bytes bool
	// Escapes adds sed's \n, \t, \xHH and the like, in brackets too.
	Escapes bool
	// Lenient accepts a misplaced * or { as grep does.
	Lenient bool
	// Word and Line ask for a match that is a whole word, or the whole text.
	Word, Line bool
	// Reserve, if set, is asked for the memory that the expression comes to hold.
	// A pattern that does not compile gives it back, as a negative amount.
	Reserve func(int64) error
}

// ErrTooComplex ends a search that backtracks too much.
var ErrTooComplex = errors.New("the regular expression backtracks too much on this input; simplify it")

// Regexp is a compiled pattern. It is not safe for concurrent use.
type Regexp struct {
	ctx     context.Context
	reserve func(int64) error
	held    int64

	program
	automaton
	backtracker
	perl *perlMatcher
}

// Compile reads a pattern. Searches with it end when ctx does.
func Compile(ctx context.Context, pattern string, o Options) (*Regexp, error) {
	return CompileAny(ctx, []string{pattern}, o)
}

// CompileAny returns an expression that matches what any of the patterns does.
func CompileAny(ctx context.Context, patterns []string, o Options) (*Regexp, error) {
	re := &Regexp{ctx: ctx, reserve: o.Reserve}
	if err := re.build(patterns, o); err != nil {
		_ = re.hold(-int(re.held)) // the first error says more
		return nil, err
	}
	return re, nil
}

func (re *Regexp) build(patterns []string, o Options) error {
	size := 0
	for _, pattern := range patterns {
		size += len(pattern) + 1
	}
	if size > maxInstructions {
		return errTooBig
	}
	const perPatternByte, base = 128, 2 << 10
	if err := re.hold(base + perPatternByte*size); err != nil {
		return err
	}
	re.bytes, re.longest = o.Bytes, o.Syntax < Perl
	p := &parser{Options: o, chars: map[rune]*set{}}
	tree, err := p.parseAny(patterns)
	if err != nil && o.Syntax == Perl {
		re.perl, err = compilePerl(patterns, o)
		if err != nil {
			return err
		}
		re.groups, re.names = re.perl.groups()
		return nil
	} else if err != nil {
		return err
	}
	re.groups, re.names = p.groups, p.names
	if err := re.compile(tree); err != nil {
		return err
	}
	return re.hold(len(re.code) * int(unsafe.Sizeof(instruction{})+8))
}

func (re *Regexp) hold(n int) error {
	if re.reserve == nil {
		return nil
	}
	err := re.reserve(int64(n))
	if err == nil {
		re.held += int64(n)
	}
	return err
}

// Held returns the bytes that [Options.Reserve] has granted.
func (re *Regexp) Held() int64 { return re.held }

// Groups returns the number of groups in parentheses.
func (re *Regexp) Groups() int { return re.groups }

// Group returns the number of a named group, or 0.
func (re *Regexp) Group(name string) int { return re.names[name] }

// Names returns the name of each group by its number, or "".
func (re *Regexp) Names() []string {
	names := make([]string, re.groups+1)
	for name, number := range re.names {
		names[number] = name
	}
	return names
}

// Clues returns a few texts, one of which every match contains, or none if it knows none.
func (re *Regexp) Clues() []string { return re.clues }

// Match reports whether s contains a match.
func (re *Regexp) Match(s string) (bool, error) {
	if len(re.clues) > 0 && !re.anchored {
		found := slices.ContainsFunc(re.clues, func(clue string) bool { return strings.Contains(s, clue) })
		if !found || re.literal {
			return found, nil
		}
	}
	if re.perl != nil || re.backrefs {
		start, _, err := re.Find(s, 0)
		return start >= 0, err
	}
	end, _, err := re.scan(s, 0, !re.anchored, true)
	return end >= 0, err
}

// Find returns the first match that starts at from or later, or -1. Anchors see all of s.
func (re *Regexp) Find(s string, from int) (start, end int, err error) {
	if re.perl != nil {
		return re.findPerl(s, from)
	}
	if re.required != "" && !re.anchored {
		i := strings.Index(s[from:], re.required)
		switch {
		case i < 0:
			return -1, -1, nil
		case re.literal:
			return from + i, from + i + len(re.required), nil
		case re.prefixed:
			from += i
		}
	}
	re.steps = 0
	last, wasted, exists := len(s), 0, false
	if re.anchored {
		last = 0
	}
	for start = from; start <= last; start += re.Width(s, start) {
		if !re.nullable {
			for start < last && !re.first[s[start]] {
				start++
			}
		}
		end, stopped, err := re.scan(s, start, false, re.backrefs)
		if end >= 0 && re.backrefs {
			end, err = re.backtrack(s, start, -1)
		}
		if err != nil {
			return -1, -1, err
		} else if end >= 0 {
			return start, end, nil
		}
		// Trying each start is quadratic at worst, so one pass rules out a lost cause.
		if wasted += stopped - start; !exists && wasted > 64+2*(start-from) && start < last {
			if end, _, err := re.scan(s, start, true, true); end < 0 {
				return -1, -1, err
			}
			exists = true
		}
	}
	return -1, -1, nil
}

// Submatch is [Regexp.Find] with the start and end of each group after those of
// the match, -1 for one that took no part. The result is nil without a match,
// and lasts until the next search.
func (re *Regexp) Submatch(s string, from int) ([]int, error) {
	start, end, err := re.Find(s, from)
	if start < 0 {
		return nil, err
	}
	if re.groups == 0 {
		re.best = append(re.best[:0], start, end)
	} else if re.perl == nil && !re.backrefs {
		if _, err := re.backtrack(s, start, end); err != nil {
			return nil, err
		}
	}
	return re.best[:2*re.groups+2], nil
}

// Width returns the bytes of the character at s[i], and 1 at the end: the step
// after an empty match.
func (re *Regexp) Width(s string, i int) int {
	if i >= len(s) || s[i] < utf8.RuneSelf || re.bytes {
		return 1
	}
	_, n := utf8.DecodeRuneInString(s[i:])
	return n
}

// View returns b as a string without copying it. The string must not be used
// once b has changed.
func View(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// ByteLocale reports whether the variables choose the C locale, for [Options.Bytes].
func ByteLocale(getenv func(string) string) bool {
	locale := cmp.Or(getenv("LC_ALL"), getenv("LC_CTYPE"), getenv("LANG"))
	return locale == "C" || locale == "POSIX"
}
