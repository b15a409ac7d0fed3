package gvisor_test

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sandhost/sandhost/test/harness"
)

func TestLimits(t *testing.T) {
	t.Parallel()
	for _, cgroup := range []bool{true, false} {
		t.Run(fmt.Sprintf("use_cgroup=%v", cgroup), func(t *testing.T) {
			s := start(t, fmt.Sprintf("sandbox.use_cgroup = %v", cgroup))
			t.Run("memory", func(t *testing.T) { testMemory(t, s) })
			t.Run("cpu", func(t *testing.T) { testCPU(t, s) })
			if cgroup { // these use none
				t.Run("processes", func(t *testing.T) { testProcesses(t, s) })
				t.Run("disk", func(t *testing.T) { testDisk(t, s) })
			}
		})
	}
}

func testMemory(t *testing.T, s *harness.Server) {
	b := create(t, s, J{"limits": J{"memory": "128 MiB"}})
	const notice = "ran out of memory at its limit of 128 MiB"
	b.prints(t, "134217728", "cat /sys/fs/cgroup/memory.max; setsid sleep 600 >/dev/null 2>&1 & echo $! >bystander")
	b.exec(t, `perl -e '$x = "x"; $x x= 50e6'`).OK(J{"exit_code": 0})
	b.exec(t, `perl -e '$x = "x"; $x x= 300e6; sleep 600'`).OK(J{"exit_code": 137}).Has("data.stderr", notice)
	b.prints(t, "spared", "kill -0 $(<bystander) && echo spared")
	b.prints(t, "room", "head -c 1G /dev/zero >/dev/shm/a; rm /dev/shm/a && echo room")
}

// processorTime returns what a server's sandboxes have used. gVisor's own figures go on counting while the host holds it back.
func processorTime(t *testing.T, s *harness.Server) (used time.Duration) {
	for _, p := range s.Descendants(t) {
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.PID)) // it may have ended
		if fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:])); len(fields) > 12 {
			user, _ := strconv.Atoi(fields[11])
			system, _ := strconv.Atoi(fields[12])
			used += time.Duration(user+system) * 10 * time.Millisecond
		}
	}
	return used
}

func testCPU(t *testing.T, s *harness.Server) {
	b := create(t, s, J{"limits": J{"cpu": 0.2}})
	b.prints(t, "", "true")
	began, before := time.Now(), processorTime(t, s)
	b.prints(t, "124", `timeout 4 bash -c 'while :; do :; done'; echo $?`)
	// Whatever the load, it cannot have had more than its share. The slack is for a burst, and for the start of the next gVisor.
	if used, wall := processorTime(t, s)-before, time.Since(began); used > wall/5+1200*time.Millisecond {
		t.Errorf("in %v it used %v", wall, used)
	}
}

func testProcesses(t *testing.T, s *harness.Server) {
	b := create(t, s, J{"limits": J{"processes": 20}})
	loop := `exec perl -e '$|=1; for (1..500) { $p = fork; last unless defined $p; exec "sleep", 600 unless $p; $n++ } print "$n\n"; sleep 600'`
	b.Post(t, b.api("/v1/bash/exec"), J{"command": loop, "async_mode": true, "session_id": "loop"}).OK()
	var forks int
	harness.Eventually(t, "the loop ends", func() bool {
		forks, _ = strconv.Atoi(strings.TrimSpace(b.Post(t, b.api("/v1/bash/output"), J{"session_id": "loop"}).Text("data.stdout")))
		return forks > 0
	})
	if forks != 19 {
		t.Errorf("it forked %d times", forks)
	}
	b.exec(t, "true").Fails(429, "20 processes", "limits.processes")
	b.Post(t, b.api("/v1/bash/kill"), J{"session_id": "loop", "signal": "SIGKILL"}).OK()
	harness.Eventually(t, "it has room again", func() bool { return b.exec(t, "true").Status == 200 })
}

func testDisk(t *testing.T, s *harness.Server) {
	b := create(t, s, J{"limits": J{"disk": "20 MiB"}})
	const notice = "disk limit of 20 MiB"
	b.exec(t, "head -c 100M /dev/zero >one").OK().Has("data.stderr", notice)
	b.prints(t, "", "rm one")
	// It slows down, or it would outrun a server that a busy machine holds up.
	b.exec(t, "for i in $(seq 100); do head -c 10M /dev/zero >many$i; sleep $((i / 10)).05; done").OK(J{"exit_code": 137}).Has("data.stderr", notice)
	b.Post(t, b.api("/v1/file/write"), J{"file": "another", "content": "x"}).Has("message", notice)
	b.prints(t, "fits", "rm many*; head -c 5M /dev/zero >fits; ls fits")
	b.exec(t, "exec 3>a 4>b; rm a b; head -c 12M /dev/zero >&3; head -c 12M /dev/zero >&4; sleep 600").OK(J{"exit_code": 137})
}
