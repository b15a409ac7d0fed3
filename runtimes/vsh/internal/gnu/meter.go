package gnu

import "io"

// Meter counts what is read, and stops with the command even on endless input of which nothing comes.
type Meter struct {
	Count int64

	from io.Reader
	run  *Run
}

// Meter wraps a reader.
func (r *Run) Meter(from io.Reader) *Meter { return &Meter{from: from, run: r} }

func (m *Meter) Read(p []byte) (int, error) {
	if err := m.run.Err(); err != nil {
		return 0, err
	}
	n, err := m.from.Read(p)
	m.Count += int64(n)
	return n, err
}
