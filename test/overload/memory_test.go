package overload_test

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

const memoryCap = 512 << 20

// capped returns a new cgroup below the test's own with that cap, or "" if none can be made.
func capped(t *testing.T) string {
	memberships, _ := os.ReadFile("/proc/self/cgroup") // then there is none
	for line := range strings.Lines(string(memberships)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		file, usable := map[string]string{"memory": "memory.limit_in_bytes", "": "memory.max"}[fields[1]]
		parent := filepath.Join("/sys/fs/cgroup", fields[1], fields[2])
		if _, err := os.Stat(filepath.Join(parent, file)); !usable || err != nil {
			continue
		}
		group, err := os.MkdirTemp(parent, "overload-")
		if err != nil {
			continue
		}
		t.Cleanup(func() { _ = os.Remove(group) })
		if os.WriteFile(filepath.Join(group, file), []byte(strconv.Itoa(memoryCap)), 0) == nil {
			return group
		}
	}
	return ""
}

// Large bodies, slow ones and output each ask for more than the cap, and all at once.
func TestMemoryStaysUnderACap(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("needs Linux's /proc")
	}
	t.Parallel()
	opts := harness.Options{Config: `templates.default.isolation = "virtual"` + "\n", NoRace: true}
	if opts.Cgroup = capped(t); opts.Cgroup == "" {
		t.Log("no memory cgroup can be made, so the server is given the limits that it would choose in one")
		opts.Config += `limits = {request_memory = "32 MiB", output_memory_total = "32 MiB", connections = 2048}`
		opts.Env = []string{"GOMEMLIMIT=256MiB"}
	}
	s := harness.Start(t, opts)
	served(t, s, "")
	if limit := s.Metrics(t)["go_gc_gomemlimit_bytes"]; limit != memoryCap/2 {
		t.Errorf("the collector's limit is %v", limit)
	}
	bodies, slow, flood := box(t, s, "bodies"), box(t, s, "slow"), box(t, s, "flood")
	for range 300 {
		send(t, s, "GET /healthz HTTP/1.1\r\nX: "+strings.Repeat("x", 30<<10))
	}
	var load sync.WaitGroup
	press := func(count int, request string) {
		for range count {
			load.Go(func() {
				if status, message := send(t, s, request).answer(); status != 200 && (status != 429 || !strings.Contains(message, "limits.request_memory")) {
					t.Errorf("%.50q got %d %s", request, status, message)
				}
			})
		}
	}
	// One is sure to get through, and the rest come while it holds its room.
	largest := `{"command": "true", "stdin": "` + strings.Repeat("x", 16<<20-100) + `"}`
	first := promise(t, s, bodies+execPath, len(largest))
	load.Go(func() {
		_, _ = io.WriteString(first, largest)
		first.expect(200, "")
	})
	press(32, post(bodies+execPath, largest))
	for range 150 {
		send(t, s, head(slow+execPath, 4<<20)+"{")
	}
	press(4, post(bodies+execPath, `{"command": "true", "x": [`+strings.Repeat(`{"":0},`, 499_000)+`0]}`))
	press(14, post(flood+execPath, `{"command": "head -c 40000000 /dev/zero", "max_output_length": 10}`))
	served(t, s, "")
	load.Wait()
	served(t, s, "")

	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.PID))
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	peak, _ := strconv.Atoi(strings.Fields(rest)[0])
	if t.Logf("the peak was %d MiB", peak>>10); peak<<10 > memoryCap {
		t.Errorf("that is over the cap")
	}
	if crashes := s.Metrics(t)["sandhost_plugin_crashes_total"]; crashes > 0 {
		t.Errorf("%v instances crashed", crashes)
	}
}
