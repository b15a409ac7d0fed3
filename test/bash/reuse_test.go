package bash_test

import (
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func TestAMadeUpSessionWhoseIDIsUsedDoesNotGiveWay(t *testing.T) {
	s := start(t, "[plugins.bash.config]\nmax_sessions = 2")
	id := s.Post(t, execPath, J{"command": "true", "exec_dir": "/usr"}).OK().Text("data.session_id")
	s.Post(t, execPath, J{"command": "true", "session_id": id}).OK()
	for range 520 { // more than the evictable sessions that are remembered
		harness.Eventually(t, "an idle session gives way", func() bool { return s.Post(t, execPath, J{"command": ":"}).Status == 200 })
	}
	s.Post(t, execPath, J{"command": "pwd", "session_id": id}).OK(J{"stdout": "/usr\n"})
}
