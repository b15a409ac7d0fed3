package soak_test

import (
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/sandhost/sandhost/test/harness"
)

// Memory cannot be the same to the byte. Go's maps keep their largest size, and
// it keeps a record of each goroutine and thread that there has been at once.
// Outside the heap are stacks, instances and compiled code; a single leaked
// instance with its module is about the whole of that tolerance.
const (
	heapTolerance    = 2 << 20
	outsideTolerance = 24 << 20
)

// spareCgroups is how many empty groups a sandbox may keep for its next commands.
const spareCgroups = 32

// census is what the server holds while nothing is asked of it.
type census struct {
	counts        map[string]int
	heap, outside int
}

func (c census) String() string {
	return fmt.Sprintf("%v, live heap %.1f MiB, resident outside it %.1f MiB", c.counts, float64(c.heap)/(1<<20), float64(c.outside)/(1<<20))
}

// count takes the figures that must be no higher at the end.
func (w *world) count() map[string]int {
	harness.CloseIdleConnections()
	http.DefaultClient.CloseIdleConnections()
	proc := fmt.Sprintf("/proc/%d/", w.PID)
	descriptors, _ := os.ReadDir(proc + "fd")
	processes := w.Descendants(w.t)
	counts := map[string]int{"descriptors": len(descriptors), "processes": len(processes)}
	// The server's mount table is the machine's, so only what lies in its own folder counts there.
	mounts, _ := os.ReadFile(proc + "mountinfo")
	counts["mounts"] = strings.Count(string(mounts), w.Dir)
	for _, p := range processes {
		// So is that of the spare init, which names itself only when it becomes a sandbox's.
		if name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", p.PID)); string(name) == "sandhost-init\n" {
			mounts, _ = os.ReadFile(fmt.Sprintf("/proc/%d/mountinfo", p.PID))
			counts["mounts"] += strings.Count(string(mounts), "\n")
		}
	}
	// It holds open each group that it has claimed, and each empty one that it keeps for reuse, with its events.
	spare, spareEvents := 0, 0
	for _, fd := range descriptors {
		switch target, _ := os.Readlink(proc + "fd/" + fd.Name()); {
		case !strings.HasPrefix(target, "/sys/fs/cgroup/"):
		case strings.HasPrefix(filepath.Base(target), "sandhost-"):
			counts["cgroups"] += countFolders(target)
		case filepath.Base(target) == "cgroup.events":
			if events, _ := os.ReadFile(target); strings.Contains(string(events), "populated 0") {
				spareEvents++
			}
		default:
			if events, _ := os.ReadFile(target + "/cgroup.events"); strings.Contains(string(events), "populated 0") {
				spare++
			}
		}
	}
	counts["cgroups"] -= min(spare, spareCgroups)
	counts["descriptors"] -= min(spare, spareCgroups) + min(spareEvents, spareCgroups)
	for _, folder := range []string{"sandboxes", "snapshots", "spill"} {
		entries, _ := os.ReadDir(filepath.Join(w.DataDir, folder))
		counts["stored"] += len(entries)
	}
	temporary, _ := filepath.Glob(filepath.Join(w.Workspace, "*", ".sandhost-*"))
	counts["stored"] += len(temporary)
	metrics := w.Metrics(w.t)
	counts["goroutines"] = int(metrics["go_goroutines"])
	for _, name := range []string{"plugin_requests_in_flight", "plugin_sessions", "output_disk_bytes", "output_memory_bytes", "input_bytes"} {
		counts[name] = int(metrics["sandhost_"+name])
	}
	return counts
}

func (w *world) openFiles() (targets []string) {
	links, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", w.PID))
	for _, link := range links {
		target, _ := os.Readlink(link)
		targets = append(targets, target)
	}
	return targets
}

func countFolders(root string) (count int) {
	_ = filepath.WalkDir(root, func(_ string, d fs.DirEntry, err error) error {
		if err == nil && d.IsDir() {
			count++
		}
		return nil
	})
	return count
}

func (w *world) closeSessions() {
	sessions := w.Get(w.t, "/v1/bash/sessions").OK()
	for i := range sessions.Len("data") {
		if id := sessions.Text(fmt.Sprintf("data.%d.session_id", i)); id != "" {
			w.Post(w.t, "/v1/bash/sessions/"+id+"/close", nil).OK()
		}
	}
	sessions = w.Get(w.t, "/v1/nodejs/sessions").OK()
	all, _ := sessions.At("data.sessions").(map[string]any)
	for id := range all {
		w.Do(w.t, "DELETE", "/v1/nodejs/sessions/"+id, nil).OK()
	}
	w.Do(w.t, "DELETE", "/v1/shell/sessions", nil).OK()
	w.Do(w.t, "DELETE", "/v1/jupyter/sessions", nil).OK()
}

// rest closes all sessions, and waits until the counts hold still.
func (w *world) rest() census {
	harness.Eventually(w.t, "no session or request is left, and the spare kernel is ready", func() bool {
		w.closeSessions()
		ready := w.Get(w.t, "/v1/jupyter/info").At("data.spare_ready") == true
		metrics := w.Metrics(w.t)
		return w.t.Failed() || ready && metrics["sandhost_plugin_sessions"]+metrics["sandhost_plugin_requests_in_flight"] == 0
	})
	// Each plugin then has one instance, however many its traffic had started.
	w.swap(w.plugins.all...)
	var c census
	still := 0
	harness.Eventually(w.t, "the counts hold still", func() bool {
		time.Sleep(50 * time.Millisecond)
		last := c.counts
		if c.counts = w.count(); !maps.Equal(last, c.counts) {
			still = 0
		}
		still++
		return still > 3
	})
	c.heap, c.outside = w.memory()
	return c
}

// memory has the server make garbage until two whole collections have emptied its pools. It
// asks for no JSON, as encoding/json would then keep in use the buffer that the poison has grown.
func (w *world) memory() (heap, outside int) {
	const cycles = "go_gc_duration_seconds_count"
	metrics, padding := w.Metrics(w.t), strings.Repeat("x", 60<<10)
	for goal := metrics[cycles] + 3; metrics[cycles] < goal && !w.t.Failed(); metrics = w.Metrics(w.t) { // one may have begun
		for range 16 {
			w.Do(w.t, "GET", "/assets/api.js", nil, "X-Padding", padding)
		}
	}
	return int(metrics["go_gc_heap_live_bytes"]), int(metrics["process_resident_memory_bytes"] - metrics["go_memstats_heap_sys_bytes"] + metrics["go_memstats_heap_released_bytes"])
}

func (w *world) expectAsBefore(before census) {
	after := w.rest()
	excess := func() (names []string) {
		for name, count := range after.counts {
			if count > before.counts[name] {
				names = append(names, name)
			}
		}
		if after.heap > before.heap+heapTolerance || after.outside > before.outside+outsideTolerance {
			names = append(names, "memory")
		}
		return names
	}
	// What closes in the background may take a while, and what is made during a collection counts as live.
	for deadline := time.Now().Add(patience); len(excess()) > 0 && time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
		after.counts = w.count()
		after.heap, after.outside = w.memory()
	}
	w.t.Logf("before: %v\nafter:  %v", before, after)
	if names := excess(); len(names) > 0 {
		w.t.Errorf("the server has more than it began with of: %v\nits processes: %v\nits descriptors: %v", names, w.Descendants(w.t), w.openFiles())
	}
}
