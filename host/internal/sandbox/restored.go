package sandbox

// Adopt counts a running process that a restored machine has given back, whatever the
// limits are now. The caller must call [Sandbox.Ended] when it has ended.
func (s *Sandbox) Adopt() {
	s.Slots.Force(1)
	s.running.Add(1)
}
