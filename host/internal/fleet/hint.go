package fleet

import (
	"cmp"
	"fmt"
	"os"
)

// hintFile, beside a sandbox's store, keeps [Info.Hint] while it does not run. While it runs at
// a level whose memory lasts, the file is empty: so the next server knows of a crash.
const hintFile = "hint"

const crashHint = "the server ended without pausing the sandbox, so its memory was lost" + onlyFiles

// notPausedHint begins the hint of a sandbox that has lost nothing.
const notPausedHint = "the sandbox is idle, and runs on because it could not be paused: "

const onlyFiles = "; the sandbox has its files, and none of the earlier processes"

func lostHint(what string, why error) string { return fmt.Sprintf("%s: %v%s", what, why, onlyFiles) }

// setHintLocked says why a sandbox lacks the memory that its client expects, or with "" that it does not. m.mu must be held.
func (f *Fleet) setHintLocked(m *member, hint string) {
	f.mu.Lock()
	m.hint = hint
	f.mu.Unlock()
	switch name := f.paths.beside(&m.record, hintFile); {
	case m.run != nil: // the file stays empty
	case hint == "":
		_ = os.Remove(name) // there may be none
	default:
		_ = os.WriteFile(name, []byte(hint), 0o600) // on a full disk it stays empty, which also says that memory was lost
	}
}

// markRunning leaves the mark by which the next server knows that a sandbox's memory was lost.
func (f *Fleet) markRunning(r *record) {
	_ = os.WriteFile(f.paths.beside(r, hintFile), nil, 0o600) // a full disk is no reason to refuse a start
}

func (f *Fleet) readHint(r *record) string {
	text, err := os.ReadFile(f.paths.beside(r, hintFile))
	if err != nil {
		return ""
	}
	return cmp.Or(string(text), crashHint)
}
