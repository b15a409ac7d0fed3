package harness

import (
	"syscall"
	"testing"
)

// Kill ends the server as a crash would, and waits until it has gone.
func (s *Server) Kill(t testing.TB) {
	t.Helper()
	s.Signal(t, syscall.SIGKILL)
	<-s.ended
	s.err = nil
}
