package termtext

import (
	"strings"
	"testing"
)

type flusher interface {
	Write([]byte) (int, error)
	Flush() error
}

// eachSplit checks that the result does not depend on how the input is cut into writes.
func eachSplit(t *testing.T, in, want string, open func(*strings.Builder) flusher) {
	t.Helper()
	for size := 1; size <= len(in); size++ {
		var out strings.Builder
		w := open(&out)
		for rest := in; rest != ""; rest = rest[min(size, len(rest)):] {
			_, _ = w.Write([]byte(rest[:min(size, len(rest))]))
		}
		if _ = w.Flush(); out.String() != want {
			t.Fatalf("%q in pieces of %d gives %q, want %q", in, size, out.String(), want)
		}
	}
}

func TestPlain(t *testing.T) {
	for in, want := range map[string]string{
		"a\r\nb":                         "a\nb",
		"a\r\r\n\tb\a":                   "a\n\tb",
		"\x1b[1;31mred\x1b[0m\x1b(B":     "red",
		"\x1b]0;title\aa\x1b]8;;u\x1b\\": "a",
		"10%\r50%\r100%\n":               "100%\n",
		"longer\rnew":                    "newger",
		"longer\r\x1b[Knew":              "new",
		"longer\x1b[2K\x1b[1Gnew":        "new",
		"é€x\rab":                        "abx",
		"abx\ré€":                        "é€x",
		"_\bb€\b \b":                     "b ",
		"abc\x1b[2Dx":                    "axc",
		"a\x1b[\nb":                      "a\nb",
	} {
		eachSplit(t, in, want, func(out *strings.Builder) flusher { return NewPlain(out) })
	}
}

func TestUnterminatedControlStringEnds(t *testing.T) {
	var out strings.Builder
	p := NewPlain(&out)
	_, _ = p.Write([]byte("\x1b]" + strings.Repeat("x", maxString) + " visible\n"))
	if out.String() != "visible\n" {
		t.Errorf("got %q", out.String())
	}
}

func TestCutter(t *testing.T) {
	for _, c := range []struct {
		in    string
		limit int
		want  string
	}{
		{"abcd", 4, "abcd"},
		{"abcde", 4, "ab\n[... 1 characters truncated ...]\nde"},
		{"abc", 1, "a\n[... 2 characters truncated ...]\n"},
		{"é€😀" + strings.Repeat("😀", 20) + "€é", 5, "é€😀\n[... 20 characters truncated ...]\n€é"},
	} {
		eachSplit(t, c.in, c.want, func(out *strings.Builder) flusher { return NewCutter(out, c.limit) })
	}
}

func TestBoundaries(t *testing.T) {
	for in, want := range map[string][2]int{
		"": {0, 0}, "a€": {0, 0}, "a\xe2\x82": {2, 2}, "\xff": {0, 0}, "\x82": {0, 0},
		"a\r": {0, 1}, "a\r\n": {0, 0}, "a\x1b[3": {0, 3}, "a\x1b]0;é": {0, 6}, "a\x1b[m": {0, 0},
	} {
		if got := [2]int{Partial([]byte(in)), Unsettled([]byte(in))}; got != want {
			t.Errorf("%q: partial and unsettled are %v, want %v", in, got, want)
		}
	}
}
