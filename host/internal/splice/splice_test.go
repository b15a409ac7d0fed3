package splice

import (
	"encoding/json"
	"math/rand"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/bytelog"
)

func render(t *testing.T, log *bytelog.Log, payload string, splices ...abi.Splice) string {
	t.Helper()
	body, err := New([]byte(payload), splices, func(abi.Handle) (*bytelog.Log, error) { return log.Retain(), nil })
	if err != nil {
		return "error: " + err.Error()
	}
	defer body.Release()
	var out strings.Builder
	if err := body.Render(&out); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func logOf(content string) *bytelog.Log { return (&bytelog.Store{Memory: 1 << 20}).Of([]byte(content)) }

func TestEncodings(t *testing.T) {
	const object = `{"text":"a\nb","data":{"k":1}}`
	for _, c := range []struct {
		content string
		as      abi.Encoding
		field   string
		want    string
	}{
		{"a\"\\\n\x01\xff€\xe2", abi.AsText, "", `"a\"\\\n\u0001` + "\uFFFD€\uFFFD\""},
		{"\x1b[1ma\r\n", abi.AsPlain, "", `"a\n"`},
		{"\x00\xff", abi.AsBase64, "", `"AP8="`},
		{object, abi.AsRaw, "", object},
		{object, abi.AsRaw, "data", `{"k":1}`},
		{object, abi.AsRaw, "absent", "null"},
		{object, abi.AsText, "text", `"a\nb"`},
		{"not json", abi.AsText, "text", `""`},
	} {
		part := abi.Part{Log: "l", To: int64(len(c.content)), Field: c.field}
		if got := render(t, logOf(c.content), `["m"]`, abi.Splice{Mark: "m", As: c.as, Parts: []abi.Part{part}}); got != "["+c.want+"]" {
			t.Errorf("%q as %s: got %s, want [%s]", c.content, c.as, got, c.want)
		}
	}
}

func TestRangesJoinUpWhereverTheyAreCut(t *testing.T) {
	content := strings.Repeat("aé€😀\n", 20_000)
	log, random := logOf(content), rand.New(rand.NewSource(1))
	var joined string
	for from := int64(0); from < int64(len(content)); {
		to := min(int64(len(content)), from+random.Int63n(1<<random.Intn(18)))
		var piece string
		if err := json.Unmarshal([]byte(render(t, log, `"m"`, abi.Splice{Mark: "m", Parts: []abi.Part{{Log: "l", From: from, To: to}}})), &piece); err != nil {
			t.Fatal(err)
		}
		joined, from = joined+piece, to
	}
	if joined != content {
		t.Error("the pieces have a gap, a repeat or a broken character")
	}
}

func TestDroppedBytesAreToldAndSplitNoCharacter(t *testing.T) {
	log := logOf("€€€")
	log.Trim(4)
	got := render(t, log, `"m"`, abi.Splice{Mark: "m", Parts: []abi.Part{{Log: "l", To: 9}}})
	if !strings.HasPrefix(got, `"[... 6 bytes dropped`) || !strings.HasSuffix(got, `]\n€"`) {
		t.Errorf("got %s", got)
	}
}

func TestSplicedTextIsNotSearchedForMarks(t *testing.T) {
	got := render(t, nil, `["a","b"]`, abi.Splice{Mark: "a", As: abi.AsRaw, Parts: []abi.Part{{Text: `"b"`}}}, abi.Splice{Mark: "b", Parts: []abi.Part{{Text: "x"}}})
	if got != `["b","x"]` {
		t.Errorf("got %s", got)
	}
}

func TestBadSplices(t *testing.T) {
	for want, s := range map[string]abi.Splice{
		"not in the payload": {Mark: "other"},
		"no encoding":        {Mark: "m", As: "hex"},
		"not a range":        {Mark: "m", Parts: []abi.Part{{Log: "l", From: 2, To: 1}}},
	} {
		if got := render(t, logOf("abc"), `"m"`, s); !strings.Contains(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
