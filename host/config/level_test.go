package config

import (
	"strings"
	"testing"
)

func TestLimitsAreJudgedByTheLevelThatWins(t *testing.T) {
	const limit = "[sandbox]\nlimits.memory = '1 GiB'\n"
	_, byFlag := load(t, limit, Flags{Isolation: None})
	_, byVariable := load(t, limit, Flags{}, "SANDHOST_ISOLATION=none")
	for _, err := range []error{byFlag, byVariable} {
		if err == nil || !strings.Contains(err.Error(), "cannot be enforced") {
			t.Errorf("got %v", err)
		}
	}
	if _, err := load(t, limit+"isolation = 'none'", Flags{Isolation: Namespace}); err != nil {
		t.Error(err)
	}
}
