package broker

import (
	"testing"

	"github.com/sandhost/sandhost/abi"
)

func TestAnApprovalCoversOnlyWhatWasShown(t *testing.T) {
	approved := []abi.RunText{{Text: "cd app; git push"}, {Text: "y"}}
	for _, c := range []struct {
		texts []abi.RunText
		want  bool
	}{
		{approved, true},
		{[]abi.RunText{{Text: "git push"}}, true},
		{[]abi.RunText{{Text: "deploy"}}, false},
		{[]abi.RunText{{Text: "cd app; git push --force"}}, false},
		{[]abi.RunText{{Text: "git push"}, {Text: "reboot"}}, false},
		{nil, false},
	} {
		if got := covers(approved, c.texts); got != c.want {
			t.Errorf("%v: got %v, want %v", c.texts, got, c.want)
		}
	}
}
