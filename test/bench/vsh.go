package main

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// The shells, in the order of their columns.
const (
	ourShell = iota
	gnuShell
	justBash
	shellCount
)

// virtualShellJobs runs the same scripts on the same files in three shells that have already started.
func virtualShellJobs(b *bench) error {
	const work = "Virtual shell on agent-like jobs"
	driver, err := filepath.Abs("test/bench/justbash/driver.mjs")
	if err != nil {
		return err
	}
	_, installed := os.Stat(filepath.Join(filepath.Dir(driver), "node_modules/just-bash"))
	node, hasNode := exec.LookPath("node")
	_, hasJQ := exec.LookPath("jq")
	if err := errors.Join(installed, hasNode, hasJQ); err != nil {
		skipped(work, "it needs Node.js, just-bash and jq").print()
		return nil //nolint:nilerr // the row says so
	}
	shells, err := b.startShells(node, driver)
	if err != nil {
		return err
	}

	jobs := shellJobs()
	table := "| Job of the virtual shell | Sandhost | Bash with GNU tools | Result | just-bash | Result |\n|---|---|---|---|---|---|"
	times := make([][]time.Duration, len(jobs))
	for i, job := range jobs {
		t, err := job.measure(shells)
		if err != nil {
			return fmt.Errorf("%s: %w", job.name, err)
		}
		times[i] = t
		table += fmt.Sprintf("\n| %s | %s | %s | %.2f× | %s | %.0f× as fast |", job.name, timeText(t[ourShell]),
			timeText(t[gnuShell]), ratio(t[ourShell], t[gnuShell]), timeText(t[justBash]), ratio(t[justBash], t[ourShell]))
	}
	b.appendix = append(b.appendix, table)

	mean := func(shell int) time.Duration {
		sum := 0.0
		for _, t := range times {
			sum += math.Log(float64(t[shell]))
		}
		return time.Duration(math.Exp(sum / float64(len(times))))
	}
	worstBeside := func(peer int) (ours, theirs time.Duration) {
		t := slices.MaxFunc(times, func(a, b []time.Duration) int {
			return cmp.Compare(ratio(a[ourShell], a[peer]), ratio(b[ourShell], b[peer]))
		})
		return t[ourShell], t[peer]
	}
	means := fmt.Sprintf("Virtual shell, geometric mean of %d jobs", len(jobs))
	const worst = "The job on which it compares worst"
	faster(10, means, mean(ourShell), "just-bash", mean(justBash)).print()
	ours, theirs := worstBeside(justBash)
	faster(1, worst, ours, "just-bash", theirs).print()
	atMost(2, means, mean(ourShell), "Bash with GNU tools", mean(gnuShell)).print()
	ours, theirs = worstBeside(gnuShell)
	atMost(2, worst, ours, "Bash with GNU tools", theirs).print()
	return nil
}

// startShells gives each shell the files: on disk for bash, where they stay cached, and in memory for the others.
func (b *bench) startShells(node, driver string) (shells [shellCount]shellRunner, err error) {
	files := shellFiles()
	for name, text := range files {
		name = filepath.Join(b.dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, []byte(text), 0o644)); err != nil {
			return shells, err
		}
	}
	var failures [shellCount]error
	shells[ourShell], failures[ourShell] = virtualShell(files)
	shells[gnuShell], failures[gnuShell] = b.peerShell("bash", "-c", bashDriver)
	shells[justBash], failures[justBash] = b.peerShell(node, driver)
	return shells, errors.Join(failures[:]...)
}

// measure returns each shell's time, and checks every output against bash's.
// just-bash is too slow to take part in every round, so its time is its best and not its median.
func (job shellJob) measure(shells [shellCount]shellRunner) ([]time.Duration, error) {
	const rounds, leastTurns, patience = 7, 2, 1500 * time.Millisecond
	want, err := shells[gnuShell](job.script)
	if err != nil {
		return nil, err
	}
	side := func(shell int, name string) func() (time.Duration, error) {
		return func() (time.Duration, error) {
			got, err := shells[shell](job.script)
			if err == nil && (got.code != 0 || got.output != want.output || strings.TrimSpace(got.output) == "") {
				err = fmt.Errorf("%s exits with %d and prints %.200q, where bash has %.200q", name, got.code, got.output, want.output)
			}
			return got.took, err
		}
	}
	var turns []time.Duration
	var spent time.Duration
	times, err := interleaveTimed(1, rounds, side(ourShell, "the virtual shell"), side(gnuShell, "bash"), func() (time.Duration, error) {
		if len(turns) >= leastTurns && spent > patience {
			return 0, nil
		}
		took, err := side(justBash, "just-bash")()
		turns, spent = append(turns, took), spent+took
		return took, err
	})
	if err != nil {
		return nil, err
	}
	times[justBash] = slices.Min(turns)
	return times, nil
}
