package mask

import (
	"bytes"
	"encoding/json"
	"io"
	"math/rand/v2"
	"strings"
	"testing"
)

func setOf(t *testing.T, texts ...string) *Set {
	t.Helper()
	s, err := (*Set)(nil).With(texts)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestBytes(t *testing.T) {
	s := setOf(t, "abab", "bcde", "first line\nsecond\n")
	for text, want := range map[string]string{
		"ababab abcde": "****** a****", "ababcde": "*******", "first line\r\nsecond": "******************", "1\tfirst line\n2\tsecond": "1\t**********\n2\tsecond",
	} {
		if got := s.String(text); got != want {
			t.Errorf("%q gives %q, want %q", text, got, want)
		}
	}
}

// Any way of cutting the output into writes or reads must give what masking it whole gives.
func TestPiecesAreMaskedAsTheWhole(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	word := func(length int) string {
		letters := make([]byte, length)
		for i := range letters {
			letters[i] = "aab*"[random.IntN(4)]
		}
		return string(letters)
	}
	for range 5000 {
		masks, text := []string{word(4 + random.IntN(4)), word(4 + random.IntN(2))}, word(random.IntN(40))
		s := setOf(t, masks...)
		var written, read bytes.Buffer
		w := &Writer{To: &written, Set: func() *Set { return s }}
		for at := 0; at < len(text); {
			size := min(1+random.IntN(6), len(text)-at)
			_, _ = w.Write([]byte(text[at : at+size]))
			_, _ = io.Copy(&read, io.NewSectionReader(s.ReaderAt(strings.NewReader(text)), int64(at), int64(size)))
			at += size
		}
		if err := w.Flush(); err != nil || written.String() != s.String(text) || read.String() != s.String(text) {
			t.Fatalf("%q without %q is written as %q and read as %q, want %q", text, masks, &written, &read, s.String(text))
		}
	}
}

func TestATerminalEchoesTheFirstKeys(t *testing.T) {
	var out bytes.Buffer
	s := setOf(t, "secret")
	w := &Writer{To: &out, Set: func() *Set { return s }, Interactive: true}
	for i, want := range []string{"s", "se", "sec", "sec", "sec", "sec***"} {
		if _, _ = w.Write([]byte{"secret"[i]}); out.String() != want {
			t.Errorf("after key %d: %q, want %q", i+1, &out, want)
		}
	}
}

func TestJSONStaysValidAndAsLong(t *testing.T) {
	s := setOf(t, "name1", "1234", `é"<x`, "true")
	for text, want := range map[string]string{
		`{"a":"\name1 \u1234","n":1234,"t":true}`: `{"a":"\name1 \u1234","n":1234,"t":true}`,
		`{"a":"name1 1234","b":["\\name1"]}`:      `{"a":"***** ****","b":["\\*****"]}`,
		`{"name1":"name1"}`:                       `{"name1":"*****"}`,
		`{"a":"\u00e9\"\u003cx"}`:                 `{"a":"*****"          }`,
	} {
		if got := s.JSON([]byte(text)); string(got) != want || !json.Valid(got) || len(got) != len(text) {
			t.Errorf("%s gives %s, want %s", text, got, want)
		}
	}
	if got := s.JSON([]byte(`plain "name1", 1234 and é"<x`)); string(got) != `plain "*****", **** and *****` {
		t.Errorf("plain text gives %s", got)
	}
}

func TestTextAcrossMessages(t *testing.T) {
	var m Messages
	s := setOf(t, "status-key")
	for _, c := range [][2]string{
		{`{"text": "a st"}`, `{"text": "a st"}`}, {`{"type": "status"}`, `{"type": "status"}`}, {`{"text": "atus"}`, `{"text": "****"}`}, {`{"text": "-key!"}`, `{"text": "****!"}`},
	} {
		if got := m.Mask(s, []byte(c[0])); string(got) != c[1] {
			t.Errorf("%s gives %s, want %s", c[0], got, c[1])
		}
	}
}
