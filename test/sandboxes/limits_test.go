package sandboxes_test

import (
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func TestLimits(t *testing.T) {
	t.Parallel()
	s := start(t, harness.Options{NoRace: true})
	neighbour := create(t, s, J{})
	answers := func(t *testing.T) {
		t.Helper()
		neighbour.prints(t, "here", "head -c 1M /dev/zero >$$ && rm $$ && (echo here | cat)")
	}

	parallel(t, "a fork loop", func(t *testing.T) {
		b := create(t, s, J{"limits": J{"processes": 40}})
		loop := `perl -e '$|=1; for (1..500) { $p = fork; last unless defined $p; exec "sleep", 600 unless $p; $n++ } print "$n\n"; sleep 600'`
		b.Post(t, b.api("/v1/bash/exec"), J{"command": "exec " + loop, "async_mode": true, "session_id": "loop"}).OK()
		var forks int
		harness.Eventually(t, "the loop ends", func() bool {
			forks, _ = strconv.Atoi(strings.TrimSpace(b.Post(t, b.api("/v1/bash/output"), J{"session_id": "loop"}).Text("data.stdout")))
			return forks > 0
		})
		if forks != 39 {
			t.Errorf("it forked %d times", forks)
		}
		answers(t)
		b.exec(t, "true").Fails(429, "40 processes", "limits.processes")
		b.Post(t, b.api("/v1/bash/kill"), J{"session_id": "loop", "signal": "SIGKILL"}).OK()
		harness.Eventually(t, "it has room again", func() bool { return b.exec(t, "true").Status == 200 })
	})
	parallel(t, "a disk filler", func(t *testing.T) {
		b := create(t, s, J{"limits": J{"disk": "20 MiB"}})
		b.exec(t, "head -c 100M /dev/zero >one").OK().Has("data.stderr", "disk limit of 20 MiB")
		b.runs(t, "rm one")
		// It slows down, or it would outrun a server that a busy machine holds up.
		b.exec(t, "for i in $(seq 100); do head -c 10M /dev/zero >many$i; sleep $((i / 10)).05; done").OK(J{"exit_code": 137}).Has("data.stderr", "disk limit of 20 MiB")
		if used := diskUse(t, filepath.Join(s.DataDir, "sandboxes", b.id)); used > 500<<20 {
			t.Errorf("it has taken %d bytes", used)
		}
		answers(t)
		b.cannot(t, "head -c 1M /dev/zero >more")
		b.Post(t, b.api("/v1/file/write"), J{"file": "another", "content": "x"}).Has("message", "disk limit of 20 MiB")
		b.runs(t, "rm many* more")
		b.runs(t, "head -c 5M /dev/zero >fits")
		b.exec(t, "exec 3>a 4>b; rm a b; head -c 12M /dev/zero >&3; head -c 12M /dev/zero >&4; sleep 600").OK(J{"exit_code": 137})
	})
	parallel(t, "callers cannot raise them", func(t *testing.T) {
		s.Post(t, "/v1/sandboxes", J{"limits": J{"memory": "5 GiB"}}).Fails(403, "sandboxes.max_limits.memory")
		s.Post(t, "/v1/sandboxes", J{"limits": J{"disk": 0}}).Fails(403, "sandboxes.max_limits.disk")
		s.Post(t, "/v1/sandboxes", J{"limits": J{"memory": "lots"}}).Fails(422, "limits", "not a size")
		s.Post(t, "/v1/sandboxes", J{"limits": J{"memory": 5}}).Fails(422, "limits.memory")
		s.Post(t, "/v1/sandboxes", J{"limits": J{"memroy": 5}}).Fails(422, "memroy")
	})
}

func TestMemoryAndCPUAreLimited(t *testing.T) {
	t.Parallel()
	withAndWithoutCgroup(t, memoryAndCPUAreLimited)
}

func memoryAndCPUAreLimited(t *testing.T, s *harness.Server) {
	b, neighbour := create(t, s, J{"limits": J{"memory": "128 MiB"}}), create(t, s, J{})
	const notice = "ran out of memory at its limit of 128 MiB"
	// Each hog ends by itself, so its size bounds how far a sandbox gets past its limit.
	hog, python, node := "head -c 300M /dev/zero | tail -n 1 >/dev/null", "x = b'x' * 300_000_000", "Buffer.alloc(300e6, 1)"
	spin, cpuSlack := 1, 0.05
	if report, _ := s.CLI(t, "doctor"); strings.Contains(report, "enforced by watching") {
		// Without a cgroup, a process runs unchecked between two polls.
		hog = "head -c 900M /dev/zero | tail -n 1 >/dev/null"
		python, node = python+"; import time; time.sleep(20)", "const b = "+node+"; setTimeout(() => b, 20000)"
		spin, cpuSlack = 3, 0.15
	}
	b.exec(t, "%s", hog).OK(J{"exit_code": 137}).Has("data.stderr", notice)
	b.exec(t, "%s; echo on", hog).OK(J{"stdout": "on\n"}).Has("data.stderr", notice)
	b.Post(t, b.api("/v1/shell/exec"), J{"command": hog}).OK(J{"exit_code": 137}).Has("data.output", notice)
	b.exec(t, "false").OK(J{"stderr": ""})
	b.prints(t, "room", "head -c 1G /dev/zero >/dev/shm/a; head -c 1G /dev/zero >/run/a; rm /dev/shm/a /run/a && echo room")
	neighbour.runs(t, "%s", hog)
	harness.NeedPython(t, "")
	if r := b.Post(t, b.api("/v1/jupyter/execute"), J{"code": python}); !strings.Contains(string(r.Body), notice) {
		t.Errorf("the kernel's death is told as %s", r.Body)
	}
	harness.Need(t, "node")
	b.Post(t, b.api("/v1/nodejs/execute"), J{"code": node}).OK(J{"status": "error"}).Has("data.outputs.1.evalue", notice)

	// Whatever the load, a process cannot have had more time than its share.
	slow := create(t, s, J{"limits": J{"cpu": 0.1}})
	times := strings.Fields(slow.runs(t, `TIMEFORMAT='%%R %%U'; time timeout %d bash -c 'while :; do :; done'; true`, spin).Text("data.stderr"))
	wall, _ := strconv.ParseFloat(times[0], 64)
	if used, err := strconv.ParseFloat(times[1], 64); err != nil || used > wall*0.1+cpuSlack {
		t.Errorf("in %v seconds it used %v", wall, times[1])
	}
}

func TestLimitsThatAreWatchedAreReportedAsEnforced(t *testing.T) {
	t.Parallel()
	s := start(t, harness.Options{NoRace: true, Config: noCgroup})
	if r := s.Post(t, "/v1/sandboxes", J{"limits": J{"cpu": 1}}).OK(); r.Len("data.unenforced") != 0 {
		t.Errorf("the record is %s", r.Body)
	}
	if report, _ := s.CLI(t, "doctor"); strings.Count(report, "enforced by watching, as") != 2 {
		t.Errorf("doctor says:\n%s", report)
	}
}

func TestTwoHundredSandboxesRunAtOnce(t *testing.T) {
	t.Parallel()
	const count, workers = 200, 4
	s := start(t, harness.Options{NoRace: true, Config: "[sandboxes]\nmax_running = 200"})
	boxes := make([]box, count)
	each := func(do func(i int)) {
		var wg sync.WaitGroup
		for worker := range workers {
			wg.Go(func() {
				for i := worker; i < count; i += workers {
					do(i)
				}
			})
		}
		wg.Wait()
	}
	each(func(i int) {
		boxes[i] = box{Server: s, id: s.Post(t, "/v1/sandboxes", J{"env": J{"N": strconv.Itoa(i)}}).OK().Text("data.id")}
		boxes[i].runs(t, "echo $N >mine; sleep 600 & echo $! >pid")
	})
	s.Post(t, "/v1/sandboxes", J{}).Fails(429, "200 sandboxes are running", "sandboxes.max_running")
	each(func(i int) { boxes[i].prints(t, strconv.Itoa(i), "kill -0 $(<pid) && echo $(<mine)") })
	if got := s.Get(t, "/v1/sandboxes").Len("data.sandboxes"); got != count {
		t.Errorf("%d are listed", got)
	}
}
