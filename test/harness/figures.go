package harness

import (
	"strconv"
	"strings"
	"testing"
)

// Metrics returns the server's figures by name, each summed over its labels.
func (s *Server) Metrics(t testing.TB) map[string]float64 {
	t.Helper()
	sums := map[string]float64{}
	for line := range strings.Lines(string(s.Get(t, "/metrics").Body)) {
		if fields := strings.Fields(line); len(fields) > 1 && fields[0] != "#" {
			name, _, _ := strings.Cut(fields[0], "{")
			value, _ := strconv.ParseFloat(fields[len(fields)-1], 64)
			sums[name] += value
		}
	}
	return sums
}

// Descendants lists every process below the server.
func (s *Server) Descendants(t testing.TB) []Child {
	t.Helper()
	table := processTable(t)
	all := table[s.PID]
	for i := 0; i < len(all); i++ { //nolint:intrange // it grows meanwhile
		all = append(all, table[all[i].PID]...)
	}
	return all
}

// CloseIdleConnections closes those that earlier requests have left open.
func CloseIdleConnections() { client.CloseIdleConnections() }
