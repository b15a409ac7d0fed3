package splice

import "testing"

func TestLoneSurrogatesAreReplaced(t *testing.T) {
	for encoded, want := range map[string]string{
		`"a\ud83db"`:           `"a\ufffdb"`,
		`"\uDE00\ud83d"`:       `"\ufffd\ufffd"`,
		`"\ud83d\ud83d\ude00"`: `"\ufffd\ud83d\ude00"`,
		`"\\ud83d\u00e9\n"`:    `"\\ud83d\u00e9\n"`,
		`"\ud83d\\ude00"`:      `"\ufffd\\ude00"`,
	} {
		original := []byte(encoded)
		if got := withoutLoneSurrogates(original); string(got) != want || string(original) != encoded {
			t.Errorf("%s gives %s and becomes %s, want %s", encoded, got, original, want)
		}
	}
}
