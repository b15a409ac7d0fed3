package harness

import (
	"fmt"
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

// AwaitPlugin waits until the server has a plugin at a version.
func (s *Server) AwaitPlugin(t testing.TB, name, version string) {
	t.Helper()
	Eventually(t, "the plugin "+name+" is "+version, func() bool {
		return strings.Contains(string(s.Get(t, "/metrics").Body), fmt.Sprintf("plugin_info{plugin=%q,version=%q}", name, version))
	})
}
