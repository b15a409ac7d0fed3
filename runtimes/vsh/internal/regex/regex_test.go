package regex_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/regex"
)

func TestDialects(t *testing.T) {
	type options = regex.Options
	basic, extended, perl := options{}, options{Syntax: regex.Extended}, options{Syntax: regex.Perl}
	for _, c := range []struct {
		o                   options
		pattern, text, want string // the match and its groups, or the error
	}{
		{basic, `\(a*\)b\1`, "aaabaa", "aabaa|aa"},
		{basic, `*a^$b`, "*a^$b", "*a^$b"},
		{basic, `^*\(^b\|c$\)`, "*c", "*c|c"},
		{basic, `\<\w\{2,3\}\>`, "a abcd éte", "éte"},
		{basic, `a.*`, "ab\xffc", "ab"},
		{basic, `\(a*\)*\1b`, "b", "b|"},
		{basic, `\(a\)\2`, "", "Invalid back reference"},
		{basic, `[b-a]`, "", "Invalid range end"},
		{basic, `[]a-]*`, "]-ab", "]-a"},
		{options{Bytes: true}, `a.`, "aé", "a\xc3"},
		{options{IgnoreCase: true}, `É\(x\)\1`, "éxX", "éxX|x"},
		{options{Escapes: true}, `[\t\n]\xc3\xa9`, "t\té", "\té"},
		{options{Multiline: true}, `^b.*$`, "a\nbc\nd", "bc"},
		{options{Word: true}, `ab*`, "abbc ab", "ab"},
		{extended, `a|ab|abc`, "abcd", "abc"},
		{extended, `(a|ab)(c|bcd)?`, "abcd", "abcd|a|bcd"},
		{extended, `*a`, "", "Invalid preceding regular expression"},
		{extended, `((a{999}){999}){999}`, "", "Regular expression too big"},
		{extended, strings.Repeat("(", 5000), "", "Regular expression too big"},
		{options{Syntax: regex.Extended, Lenient: true}, `*a{1`, "a{1", "a{1"},
		{options{Syntax: regex.Awk}, `[\]\/]+\101`, "]/A", "]/A"},
		{perl, `a|ab`, "ab", "a"},
		{perl, `(?<=é)(\d+?)(?!\d)`, "1é23", "23|23"},
	} {
		var got []string
		re, err := regex.Compile(t.Context(), c.pattern, c.o)
		if err != nil {
			got = []string{err.Error()}
		} else {
			at, _ := re.Submatch(c.text, 0)
			for pair := range slices.Chunk(at, 2) {
				got = append(got, c.text[max(pair[0], 0):max(pair[1], 0)])
			}
		}
		if strings.Join(got, "|") != c.want {
			t.Errorf("%.40s on %q: got %q, want %q", c.pattern, c.text, got, c.want)
		}
	}
}

func randomPattern(r *rand.Rand, depth int) string {
	atoms := []string{"a", "b", "é", "ab", ".", "[ab]", "[^a]", " ", "^", "$"}
	if depth == 0 {
		return atoms[r.IntN(len(atoms))]
	}
	a, b := randomPattern(r, depth-1), randomPattern(r, r.IntN(depth))
	switch r.IntN(4) {
	case 0:
		return "(" + a + "|" + b + ")"
	case 1:
		return "(" + a + "b)" + []string{"*", "+", "?", "{1,2}"}[r.IntN(4)]
	}
	return a + atoms[r.IntN(7)] + []string{"", "*", "+"}[r.IntN(3)] + b
}

func TestAgreesWithGoRegexp(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for i := range 1500 {
		pattern, syntax := randomPattern(r, 1+r.IntN(3)), regex.Perl
		want := regexp.MustCompile(pattern)
		if i%2 == 0 {
			syntax = regex.Extended
			want.Longest()
		}
		re, err := regex.Compile(t.Context(), pattern, regex.Options{Syntax: syntax})
		if err != nil {
			t.Fatal(pattern, err)
		}
		for range 10 {
			text := ""
			for range r.IntN(12) {
				text += []string{"a", "b", "b", "é", " "}[r.IntN(5)]
			}
			got, _ := re.Submatch(text, 0)
			if matched, _ := re.Match(text); !slices.Equal(got, want.FindStringSubmatchIndex(text)) || matched != (got != nil) {
				t.Fatalf("%s on %q: got %v, %v, want %v", pattern, text, matched, got, want.FindStringSubmatchIndex(text))
			}
		}
	}
}

func TestFullTableStartsAnew(t *testing.T) {
	r, text := rand.New(rand.NewPCG(3, 4)), make([]byte, 50_000)
	for i := range text {
		text[i] = "ab"[r.IntN(2)]
	}
	re, _ := regex.Compile(t.Context(), "a[ab]{20}c", regex.Options{Syntax: regex.Extended})
	for _, first := range []byte("ab") {
		text[len(text)-21] = first
		if got, err := re.Match(string(text) + "c"); err != nil || got != (first == 'a') {
			t.Errorf("with %c: got %v, %v", first, got, err)
		}
	}
}

func TestSearchEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for _, pattern := range []string{`^\(a*\)*\(a*\)*\1\2[bc]$`, `[bc]$`} {
		re, _ := regex.Compile(ctx, pattern, regex.Options{})
		if _, err := re.Match(strings.Repeat("a", 200_000) + "xb"); !errors.Is(err, context.Canceled) {
			t.Errorf("%s: got %v", pattern, err)
		}
	}
}

func TestABadPatternKeepsNoMemory(t *testing.T) {
	for _, syntax := range []regex.Syntax{regex.Extended, regex.Perl} {
		var held int64
		_, err := regex.Compile(t.Context(), "(", regex.Options{Syntax: syntax, Reserve: func(n int64) error { held += n; return nil }})
		if err == nil || held != 0 {
			t.Errorf("syntax %d: got %v, and %d bytes are held", syntax, err, held)
		}
	}
}

func FuzzSearch(f *testing.F) {
	for i, pattern := range []string{`\(a*\)*\1\b`, `(a|é)+[^[:digit:]]{2,}$`, "a.\xff", `\101[\]]`, `(?<=a)\K.+?`, `\w+(?P<n>x)`} {
		f.Add(pattern, "aaé x\xff\n", uint16(i))
	}
	f.Fuzz(func(t *testing.T, pattern, text string, bits uint16) {
		on := func(n int) bool { return bits>>n&1 == 1 }
		re, err := regex.Compile(t.Context(), pattern, regex.Options{
			Syntax: regex.Syntax(bits & 7 % 6), IgnoreCase: on(3), Multiline: on(4), Bytes: on(5), Escapes: on(6), Lenient: on(7), Word: on(8),
		})
		if err != nil {
			return
		}
		at, err := re.Submatch(text, 0)
		matched, err2 := re.Match(text)
		if err == nil && err2 == nil && matched != (at != nil) {
			t.Fatalf("Match gives %v, and Submatch %v", matched, at)
		}
		for pair := range slices.Chunk(at, 2) {
			if pair[0] > pair[1] || pair[1] > len(text) || (pair[0] < 0) != (pair[1] < 0) {
				t.Fatalf("groups out of range: %v", at)
			}
		}
	})
}
