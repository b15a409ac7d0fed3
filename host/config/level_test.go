package config

import (
	"os"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/runtimes"
)

var testLevels = runtimes.Levels{
	{Name: "namespace", Default: true, ServerOnly: true, Images: true},
	{Name: "virtual", Default: true, Emulated: true},
	{Name: "none", ServerOnly: true, Unconfined: true},
}

func TestTheLevelsComeFromTheProgram(t *testing.T) {
	levels, env := runtimes.Levels{{Name: "other"}, {Name: "new", Default: true}}, []string{"HOME=" + t.TempDir()}
	for asked, want := range map[string]string{"": "new", "other": "other"} {
		if cfg, err := Load(levels, Flags{File: os.DevNull, Isolation: asked}, env); err != nil || cfg.Level().Name != want {
			t.Errorf("asked for %q: %v, want the level %s", asked, err, want)
		}
	}
	if _, err := Load(levels, Flags{File: os.DevNull, Isolation: "namespace"}, env); err == nil || !strings.Contains(err.Error(), "is not one of other, new") {
		t.Errorf("got %v", err)
	}
}

func TestLimitsAreJudgedByTheLevelThatWins(t *testing.T) {
	const limit = "[sandbox]\nlimits.memory = '1 GiB'\n"
	_, byFlag := load(t, limit, Flags{Isolation: "none"})
	_, byVariable := load(t, limit, Flags{}, "SANDHOST_ISOLATION=none")
	for _, err := range []error{byFlag, byVariable} {
		if err == nil || !strings.Contains(err.Error(), "cannot be enforced") {
			t.Errorf("got %v", err)
		}
	}
	if _, err := load(t, limit+"isolation = 'none'", Flags{Isolation: "namespace"}); err != nil {
		t.Error(err)
	}
}
