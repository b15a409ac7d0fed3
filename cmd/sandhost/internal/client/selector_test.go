package client

import "testing"

func TestSelectorConditions(t *testing.T) {
	labels := map[string]string{"job": "42", "team": "data", "note": "a,b=c"}
	for condition, want := range map[string]bool{
		"job": true, "absent": false, "!job": false, "!absent": true,
		"job=42": true, "job==42": true, "job=4": false, "job=": false, "absent=": false,
		"job!=42": false, "job!=4": true, "absent!=4": true,
		"job=42,team=data": true, "job=42,team=web": false, "job!=4,team=web": false, "team,!absent": true,
		"note=a,b=c": true, "note=a": false, "note!=a,b=c": false,
	} {
		var s Selector
		if err := s.Add(condition); err != nil || s.matches(labels) != want {
			t.Errorf("%s: want %v; error %v", condition, want, err)
		}
	}
}

func TestAFilteredListKeepsItsOtherFields(t *testing.T) {
	const data = `{"sandboxes":[{"id":"a","labels":{"k":"<v>"},"later":1},{"id":"b"}],"unreachable":[{"replica":2}]}`
	for condition, want := range map[string]string{
		"k":      `{"sandboxes":[{"id":"a","labels":{"k":"<v>"},"later":1}],"unreachable":[{"replica":2}]}`,
		"absent": `{"sandboxes":[],"unreachable":[{"replica":2}]}`,
	} {
		got, err := Selector{[]string{condition}}.filter([]byte(data), "sandboxes")
		if err != nil || string(got) != want {
			t.Errorf("%s: got %s, %v", condition, got, err)
		}
	}
}
