package pdktest

import (
	"maps"
	"slices"

	"github.com/sandhost/sandhost/abi"
)

const (
	stopReason  = "the sandbox was stopped"
	evictReason = "it gave way to newer sessions"
)

func checkSaved(saved []byte) error {
	if len(saved) > abi.MaxSaved {
		return abi.Errorf(abi.CodeLimit, "a session's saved value may have at most %d bytes", abi.MaxSaved)
	}
	return nil
}

func (s *session) key() abi.ForgetArgs { return abi.ForgetArgs{Kind: s.kind, Name: s.Name} }

// lose closes a session that the plugin has not asked to close.
func (h *Host) lose(s *session, cause abi.Cause, reason string) {
	if s.saved != nil && !s.node.closed {
		h.lost[s.key()] = abi.Lost{Cause: cause, Reason: reason, Saved: s.saved}
	}
	h.close(s.node)
}

// Restart stops the sandbox and starts it again, without running the on_stop
// handler. Files, saved values and kept keys stay, and all handles close.
func (h *Host) Restart() {
	h.t.Helper()
	h.stop()
	h.settle()
	h.wake()
}

func (h *Host) stop() {
	h.info.Running, h.info.Paused, h.info.StartedAt = false, false, 0
	for _, p := range h.processes {
		if p.host == h && p.Running() {
			p.status.StopCause = stopReason
		}
	}
	for _, s := range slices.Clone(h.sessions) {
		h.lose(s, abi.CauseStopped, stopReason)
	}
	for _, n := range slices.Clone(h.root.children) {
		h.close(n)
	}
	maps.DeleteFunc(h.root.store, func(_ string, e entry) bool { return !e.kept })
}

func sessionForget(c *call, args abi.ForgetArgs) (abi.Forgotten, error) {
	before := len(c.host.lost)
	maps.DeleteFunc(c.host.lost, func(key abi.ForgetArgs, _ abi.Lost) bool {
		return key == args || args.Name == "" && key.Kind == args.Kind
	})
	return abi.Forgotten{Count: before - len(c.host.lost)}, nil
}

func sessionEvict(c *call, args abi.HandleArgs) (abi.None, error) {
	s, err := find[*session](c.host, args.Handle, "session")
	if err != nil {
		return abi.None{}, err
	} else if !s.Evictable || s.describe(c.task).InUse || s.working() {
		return abi.None{}, abi.Errorf(abi.CodeConflict, "session %q is not evictable, or is in use", s.Name)
	}
	c.host.lose(s, abi.CauseEvicted, evictReason)
	return abi.None{}, nil
}
