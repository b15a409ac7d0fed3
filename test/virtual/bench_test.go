package virtual_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

// BenchmarkSandbox creates sandboxes, runs a command in each, and leaves them running.
func BenchmarkSandbox(b *testing.B) {
	s := harness.Start(b, harness.Options{Args: []string{"--isolation", "virtual"}, Config: "[sandboxes]\nmax = 100000\nmax_running = 100000", NoRace: true})
	add := func() {
		id := s.Post(b, "/v1/sandboxes", J{}).OK().Text("data.id")
		s.Post(b, "/sandboxes/"+id+"/v1/bash/exec", J{"command": "echo hi >file; cat file"}).OK(J{"stdout": "hi\n"})
	}
	resident := func() (pages int) {
		statm, err := os.ReadFile(fmt.Sprintf("/proc/%d/statm", s.PID))
		if _, bad := fmt.Sscan(string(statm), new(int), &pages); err != nil || bad != nil {
			b.Skip("needs /proc")
		}
		return pages
	}
	add()
	before := resident()
	for b.Loop() {
		add()
	}
	b.ReportMetric(float64((resident()-before)*os.Getpagesize())/1000/float64(b.N), "kB/sandbox")
	b.ReportMetric(float64(resident()*os.Getpagesize())/1e6, "MB-in-all")
}
