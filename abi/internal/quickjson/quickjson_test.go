package quickjson

import (
	"encoding/json"
	"math/rand"
	"reflect"
	"testing"
	"testing/quick"
	"time"
)

type name string

type Embedded struct {
	Inner string `json:"inner,omitempty"`
	Count int    `json:"count"`
}

type leaf struct {
	Name name    `json:"name"`
	Flag bool    `json:"flag,omitempty"`
	Big  uint64  `json:"big,omitempty"`
	Real float64 `json:"real,omitempty"`
}

type untagged struct {
	Code    string
	Skipped int `json:"-"`
}

type plain struct {
	Embedded
	Text     string            `json:"text"`
	Number   int64             `json:"number,omitempty"`
	Small    uint32            `json:"small,omitempty"`
	Optional *int64            `json:"optional,omitempty"`
	Leaf     *leaf             `json:"leaf"`
	Leaves   []leaf            `json:"leaves,omitempty"`
	Grid     [][]string        `json:"grid"`
	Bytes    []byte            `json:"bytes,omitempty"`
	Map      map[string]string `json:"map,omitempty"`
	Untagged untagged          `json:"untagged"`
}

type unusual struct {
	Raw  json.RawMessage `json:"raw,omitempty"`
	Any  any             `json:"any,omitempty"`
	Time time.Time       `json:"time"`
	Next *unusual        `json:"next,omitempty"`
	Rest plain           `json:"rest"`
}

// agree checks both directions against encoding/json, starting from valid JSON.
func agree[T any](t *testing.T, data []byte) {
	t.Helper()
	var got, want T
	gotErr, wantErr := Unmarshal(data, &got), json.Unmarshal(data, &want)
	if (gotErr == nil) != (wantErr == nil) || wantErr == nil && !reflect.DeepEqual(got, want) {
		t.Fatalf("decoding %s\n got %+v, %v\nwant %+v, %v", data, got, gotErr, want, wantErr)
	}
	if wantErr == nil {
		encodesAlike(t, want)
	}
}

func encodesAlike[T any](t *testing.T, value T) {
	t.Helper()
	ours, err := Append(nil, &value)
	theirs, theirErr := json.Marshal(&value)
	var got, want any
	if theirErr != nil || json.Unmarshal(theirs, &want) != nil {
		return
	}
	if err != nil || json.Unmarshal(ours, &got) != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("encoding %+v\n got %s, %v\nwant %s", value, ours, err, theirs)
	}
}

func TestRandomValuesMatchEncodingJSON(t *testing.T) {
	random := rand.New(rand.NewSource(1))
	for range 200 {
		value, _ := quick.Value(reflect.TypeFor[plain](), random)
		encodesAlike(t, value.Interface().(plain))
		data, _ := json.Marshal(value.Interface())
		agree[plain](t, data)
	}
}

func TestBytesThatAreNotUTF8(t *testing.T) {
	encodesAlike(t, plain{Text: "a\xff\x00\"\\\n\t\r\ufffdé\xc3"})
}

func TestAValueThatContainsItselfIsAnError(t *testing.T) {
	loop := &unusual{}
	loop.Next = loop
	if _, err := Append(nil, loop); err == nil {
		t.Fatal("no error")
	}
}

func FuzzMatchesEncodingJSON(f *testing.F) {
	for _, seed := range []string{
		`{}`, `null`, `[]`, `7`, `{"raw":null,"any":[1,{"a":"]"}],"next":{"raw":{"a": "\"}"}}}`,
		`{"rest":{"text":"a\nb\u00e9","number":-3,"optional":0,"count":12345678901234567890}}`,
		`{"rest":{"count":1.0}}`, `{"rest":{"count":1e2}}`, `{"rest":{"TEXT":"x","unknown":1}}`, "{\"rest\":{\"text\":\"\xff\"}}",
		`{"rest":{"leaves":[{"name":"a","flag":true},{"big":7,"real":0.5}],"grid":[[],null,["x"]],"leaf":null}}`,
		`{"rest":{"leaves":[{"name":"a"}],"leaves":[{"flag":true}],"leaf":{"big":1},"leaf":{"name":"b"}}}`,
		`{"a":1,}`, `[1,]`, `[1}`, `{"a"}`, `{1:2}`, `01`, `"\x"`, `{"a":{}]`, `[[]]]`, `nul`, `{"rest":{"text":"a\n\"\\\/"}}`,
		`{ "rest" : { "text" : "spaced" } }`, `{"next": null}`, `{"raw": 1}`, `{"time":"2026-01-02T03:04:05Z"}` + "\n",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if compact(data) && !json.Valid(data) {
			t.Fatalf("encoding/json finds %q invalid", data)
		}
		if json.Valid(data) {
			agree[unusual](t, data)
		} else {
			_ = Unmarshal(data, new(unusual)) // must not panic
		}
	})
}
