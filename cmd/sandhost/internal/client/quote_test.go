package client

import "testing"

func TestWordsQuotesOnlyWhereNeeded(t *testing.T) {
	for want, words := range map[string][]string{
		`rm -rf /tmp/größe`:             {"rm", "-rf", "/tmp/größe"},
		`'A=b' C=d`:                     {"A=b", "C=d"},
		`'time' if`:                     {"time", "if"},
		`'!' '' 'a b' '~' '*' '$A' '#'`: {"!", "", "a b", "~", "*", "$A", "#"},
		`echo 'it'\''s' $'\xff'`:        {"echo", "it's", "\xff"},
	} {
		if got := Words(words...); got != want {
			t.Errorf("%q: got %s, want %s", words, got, want)
		}
	}
}
