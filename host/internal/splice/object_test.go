package splice

import (
	"bytes"
	"encoding/json"
	"maps"
	"math/rand"
	"strings"
	"testing"
)

func TestMembersAreThoseThatEncodingJSONFinds(t *testing.T) {
	const object = ` {"data": {"image/png": "iVBORw0KGgoAAAANSUhEUg\n", "n": [1, -2.5e3, true, null]}, "t\u0065xt":"é\ud83d\ude00", "data2":{}} `
	const alphabet = "\"\\{}[],: \n\x00\xffu0-e."
	random, valid := rand.New(rand.NewSource(1)), 0
	for range 4000 {
		data := []byte(object)
		for range random.Intn(3) {
			data[random.Intn(len(data))] = alphabet[random.Intn(len(alphabet))]
		}
		var want map[string]json.RawMessage
		if json.Unmarshal(data, &want) == nil {
			valid++
		}
		if got := membersOf(data); !maps.EqualFunc(got, want, func(a, b json.RawMessage) bool { return bytes.Equal(a, b) }) {
			t.Fatalf("%q has the members %q, not %q", data, want, got)
		}
	}
	if valid < 1000 || valid > 3000 {
		t.Errorf("%d objects were valid", valid)
	}
}

func TestDeepNestingDoesNotExhaustTheStack(t *testing.T) {
	if got := membersOf([]byte(`{"a":` + strings.Repeat("[", maxField))); got != nil {
		t.Errorf("got %d members", len(got))
	}
}
