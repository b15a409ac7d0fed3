package mask

// Tail returns the start of a string that the messages so far have ended with, for [Messages.Resume].
func (m *Messages) Tail() []byte {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.tail
}

// Resume has m go on from the messages of a socket that was saved.
func (m *Messages) Resume(tail []byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.tail = tail
}
