package vsh_test

import (
	"bytes"
	"encoding/json"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/sandhost/sandhost/runtimes/vsh"
	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/cmdtest"
	"github.com/sandhost/sandhost/runtimes/vsh/sqlite"
)

type recordedCase struct {
	Group, Name, Script, Stdout string
	Files                       map[string]string
	ExitCode                    int `json:"exit_code"`
}

func (c recordedCase) passes(t *testing.T, javaScript *vsh.Module) bool {
	sh, err := vsh.New(vsh.Options{
		Files: c.Files, Env: map[string]string{"TMP": "/home/user", "SH": "bash", "LC_ALL": "C.UTF-8", "TZ": "UTC"},
		Commands: sqlite.Commands(sqlite.Options{}), Limits: command.Limits{Time: 2 * time.Minute}, JavaScript: javaScript,
	})
	if err != nil {
		t.Error(err)
		return false
	}
	got, _ := sh.Exec(t.Context(), c.Script) // a limit shows in the exit code
	if got.Stdout == c.Stdout && got.ExitCode == c.ExitCode {
		return true
	}
	t.Logf("#### %s: %s\n%s\nwant %d %q\ngot  %d %q\nstderr %q", c.Group, c.Name, c.Script, c.ExitCode, c.Stdout, got.ExitCode, got.Stdout, got.Stderr)
	return false
}

// TestRecordedCases fails when fewer cases pass than did before. With -v it lists those that do not.
func TestRecordedCases(t *testing.T) {
	for name, floor := range map[string]int{"language": 1345, "commands": 520, "agent": 83} {
		t.Run(name, func(t *testing.T) {
			data, err := os.ReadFile("../../../shared/shell-cases/" + name + ".jsonl")
			if err != nil {
				cmdtest.Missing(t, "../shared/shell-cases")
			}
			var javaScript *vsh.Module
			if name == "agent" {
				javaScript = cmdtest.QuickJS(t)
			}
			var (
				mu            sync.Mutex
				passed, total int
				workers       sync.WaitGroup
			)
			slots := make(chan struct{}, 4) // some cases sleep
			for line := range bytes.Lines(data) {
				var c recordedCase
				if err := json.Unmarshal(line, &c); err != nil {
					t.Fatal(err)
				}
				total++
				slots <- struct{}{}
				workers.Go(func() {
					defer func() { <-slots }()
					if c.passes(t, javaScript) {
						mu.Lock()
						defer mu.Unlock()
						passed++
					}
				})
			}
			workers.Wait()
			if t.Logf("%d of %d pass (%.1f%%)", passed, total, 100*float64(passed)/float64(total)); passed < floor {
				t.Errorf("%d cases pass, which is below the floor of %d", passed, floor)
			}
		})
	}
}
