package local

import (
	"cmp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes"
)

// jobPrefix starts the mark of one job. The rest lists its processes, each as the mark of its own start.
const jobPrefix = "job "

var _ runtimes.JobLister = (*process)(nil)

// entriesBeside reads the entries of the pids that are alive, but for the leader's.
func entriesBeside(pids []int, leader int) map[int]entry {
	entries := map[int]entry{}
	for _, pid := range pids {
		if e, ok := readEntry(pid); ok && pid != leader {
			entries[pid] = e
		}
	}
	return entries
}

// ancestry returns an entry and then its ancestors, as far as entries has them.
func ancestry(entries map[int]entry, pid int) (line []entry) {
	for e, ok := entries[pid]; ok && len(line) < len(entries); e, ok = entries[e.parent] {
		line = append(line, e)
	}
	return line
}

func (e entry) startMark() string { return string(moment{e.started, e.pid}.mark()) }

// Jobs implements [runtimes.JobLister].
func (p *process) Jobs(since runtimes.Mark) []runtimes.Job {
	pids := p.members()
	if since != "" {
		pids = jobsSince(pids, p.leader.PID, since)
	}
	entries := entriesBeside(pids, p.leader.PID)
	pids = slices.DeleteFunc(pids, func(pid int) bool { return entries[pid].pid == 0 || entries[pid].zombie })
	slices.SortFunc(pids, func(a, b int) int { return cmp.Or(cmp.Compare(entries[a].started, entries[b].started), a-b) })

	var jobs []runtimes.Job
	indexes, foreground := map[int]int{}, p.foreground()
	for _, pid := range pids {
		line := ancestry(entries, pid)
		root := line[len(line)-1]
		// A shell with job control gives each pipeline a process group. Without that, each program is a job.
		group, err := unix.Getpgid(root.pid)
		if err != nil || group == p.leader.PID {
			group = root.pid
		}
		i, known := indexes[group]
		if !known && len(jobs) == runtimes.MaxJobs {
			continue
		} else if !known {
			i, indexes[group] = len(jobs), len(jobs)
			jobs = append(jobs, runtimes.Job{ID: group, Age: ageOf(root), Foreground: group == foreground, Mark: jobPrefix})
		}
		job := &jobs[i]
		if pid == root.pid && len(job.Command) < runtimes.MaxJobCommand {
			job.Command = strings.TrimPrefix(job.Command+" | "+readCommand(pid), " | ")
			job.Command = job.Command[:min(len(job.Command), runtimes.MaxJobCommand)]
		}
		// Those that do not fit are found as descendants.
		if more := entries[pid].startMark() + " "; len(job.Mark)+len(more) <= runtimes.MaxJobMark {
			job.Mark += runtimes.Mark(more)
		}
	}
	return jobs
}

// inJob keeps the pids that a job's mark lists, and their descendants.
func inJob(pids []int, leader int, listed string) []int {
	entries, starts := entriesBeside(pids, leader), strings.Fields(listed)
	return slices.DeleteFunc(pids, func(pid int) bool {
		return !slices.ContainsFunc(ancestry(entries, pid), func(e entry) bool { return slices.Contains(starts, e.startMark()) })
	})
}

// joinArguments makes a command line of arguments that each end in a NUL.
func joinArguments(data []byte) string {
	return strings.TrimSpace(strings.ReplaceAll(string(data), "\x00", " "))
}
