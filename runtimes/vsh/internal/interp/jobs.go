package interp

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/proc"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/script"
)

// rememberedJobs bounds the ended jobs whose exit codes a shell keeps.
const rememberedJobs = 1024

// job is a background job or a process substitution.
type job struct {
	// number is 0 for one that "jobs" does not list.
	number, pid, parent int
	stmt                *script.Stmt
	done                chan struct{}
	// code is set before done is closed.
	code   int
	reaped bool
}

func (j *job) ended() bool {
	select {
	case <-j.done:
		return true
	default:
		return false
	}
}

func (sh *Shell) startJob(child *Shell, s *script.Stmt, work func()) *job {
	j := &job{pid: child.proc.PID, parent: sh.proc.PID, stmt: s, done: make(chan struct{})}
	if s != nil {
		j.number = 1
		if listed := sh.listedJobs(); len(listed) > 0 {
			j.number = listed[len(listed)-1].number + 1
		}
	}
	if len(sh.jobs) >= rememberedJobs {
		if i := slices.IndexFunc(sh.jobs, (*job).ended); i >= 0 {
			sh.jobs = slices.Delete(sh.jobs, i, i+1)
		}
	}
	if sh.jobEnded == nil {
		sh.jobEnded = make(chan struct{}, 1)
	}
	sh.jobs, sh.lastJob = append(sh.jobs, j), j.pid
	ended := sh.jobEnded
	child.spawn(work, func(code int) {
		j.code = code
		close(j.done)
		select {
		case ended <- struct{}{}:
		default:
		}
	})
	return j
}

func (sh *Shell) listedJobs() []*job {
	return slices.DeleteFunc(slices.Clone(sh.jobs), func(j *job) bool { return j.number == 0 })
}

// reap takes an ended job off the list. Its exit code can still be had by its pid.
func (sh *Shell) reap(j *job) {
	if i := slices.Index(sh.jobs, j); i >= 0 {
		sh.jobs[i] = &job{pid: j.pid, parent: j.parent, done: j.done, code: j.code, reaped: true}
	}
}

// findJob takes a pid, or one of %1, %+, %-, %prefix and %?text.
func (sh *Shell) findJob(spec string) *job {
	name, isSpec := strings.CutPrefix(spec, "%")
	n, err := strconv.Atoi(name)
	jobs := sh.jobs
	if isSpec {
		jobs = sh.listedJobs()
	}
	for i, j := range slices.Backward(jobs) {
		var found bool
		switch {
		case !isSpec:
			found = j.pid == n
		case err == nil:
			found = j.number == n
		case name == "" || name == "%" || name == "+" || name == "-":
			found = name != "-" || i < len(jobs)-1 || i == 0
		case name[0] == '?':
			found = strings.Contains(j.stmt.String(), name[1:])
		default:
			found = strings.HasPrefix(j.stmt.String(), name)
		}
		if found {
			return j
		}
	}
	return nil
}

// await waits for one of the jobs. It returns nil if a signal comes first.
func (sh *Shell) await(ctx context.Context, jobs ...*job) *job {
	for {
		if i := slices.IndexFunc(jobs, (*job).ended); i >= 0 {
			sh.reap(jobs[i])
			return jobs[i]
		}
		select {
		case <-sh.jobEnded:
		case <-ctx.Done():
			return nil
		}
	}
}

// interrupted runs the trap that has cut a wait short, and returns the wait's status.
func (sh *Shell) interrupted() int {
	signal := sh.proc.Take()
	if sh.status = 128 + int(signal); signal != 0 {
		sh.trap(signal)
	}
	sh.halted()
	return sh.status
}

func (sh *Shell) waitFor(args []string) (status int) {
	f, specs, ok := sh.flags(args, "fnp:")
	if !ok {
		return 2
	}
	var jobs []*job
	if len(specs) == 0 {
		jobs = slices.DeleteFunc(sh.listedJobs(), func(j *job) bool { return j.parent != sh.proc.PID })
		if j := sh.findJob(strconv.Itoa(sh.lastJob)); !f.has('n') && j != nil && j.number == 0 && j.parent == sh.proc.PID {
			jobs = append(jobs, j)
		}
	}
	for _, spec := range specs {
		switch j := sh.findJob(spec); {
		case j != nil && j.parent == sh.proc.PID && (!f.has('n') || !j.reaped):
			jobs, status = append(jobs, j), 0
		case strings.HasPrefix(spec, "%"):
			status = sh.failf(127, "wait: %s: no such job", spec)
		case isPositional(spec):
			status = sh.failf(127, "wait: pid %s is not a child of this shell", spec)
		default:
			status = sh.failf(1, "wait: `%s': not a pid or valid job spec", spec)
		}
	}
	if f.has('n') && len(jobs) == 0 {
		return 127
	}
	ctx, cancel := sh.proc.Wakeable(sh.ctx)
	defer cancel()
	var last *job
	for len(jobs) > 0 {
		n := 1
		if f.has('n') {
			n, status = len(jobs), 0
		}
		if last, jobs = sh.await(ctx, jobs[:n]...), jobs[n:]; last == nil {
			return sh.interrupted()
		}
	}
	if last == nil || status != 0 || len(specs) == 0 && !f.has('n') {
		return status
	}
	if f.has('p') {
		sh.assignText("wait", f.value('p'), strconv.Itoa(last.pid))
	}
	return last.code
}

func (sh *Shell) describeJob(j *job, withPID bool) string {
	state, suffix, mark, pid := "Running", " &", ' ', " "
	if j.ended() {
		switch suffix = ""; j.code {
		case 0:
			state = "Done"
		case 128 + int(proc.Terminate):
			state = "Terminated"
		case 128 + int(proc.Kill):
			state = "Killed"
		default:
			state = "Exit " + strconv.Itoa(j.code)
		}
	}
	if j == sh.findJob("%+") {
		mark = '+'
	} else if j == sh.findJob("%-") {
		mark = '-'
	}
	if withPID {
		pid = fmt.Sprintf("%5d ", j.pid)
	}
	return fmt.Sprintf("[%d]%c %s%-24s%s%s\n", j.number, mark, pid, state, j.stmt, suffix)
}

// chosenJobs returns the jobs that arguments name, and whether all exist.
func (sh *Shell) chosenJobs(builtin string, specs []string) (jobs []*job, ok bool) {
	for _, spec := range specs {
		if j := sh.findJob(spec); j != nil && j.number > 0 {
			jobs = append(jobs, j)
		} else {
			sh.errorf("%s: %s: no such job", builtin, spec)
		}
	}
	return jobs, len(jobs) == len(specs)
}

func (sh *Shell) listJobs(args []string) int {
	f, specs, ok := sh.flags(args, "lnprs")
	if !ok {
		return 2
	}
	jobs, ok := sh.chosenJobs("jobs", specs)
	if len(specs) == 0 {
		jobs = sh.listedJobs()
	}
	var ended []*job
	for _, j := range jobs {
		switch done := j.ended(); {
		case f.has('s') || done && f.has('r'):
		case f.has('p'):
			sh.print(strconv.Itoa(j.pid) + "\n")
		default:
			if sh.print(sh.describeJob(j, f.has('l'))); done {
				ended = append(ended, j)
			}
		}
	}
	for _, j := range ended {
		sh.reap(j)
	}
	return statusOf(ok)
}

// reportJobs tells of the jobs that have ended, before a prompt.
func (sh *Shell) reportJobs() {
	for _, j := range sh.listedJobs() {
		if j.ended() {
			sh.warn(sh.describeJob(j, false))
			sh.reap(j)
		}
	}
}

func (sh *Shell) disownJobs(args []string) int {
	f, specs, ok := sh.flags(args, "ahr")
	if !ok {
		return 2
	}
	jobs := sh.listedJobs()
	if len(specs) == 0 && !f.has('a') && !f.has('r') {
		specs = []string{"%+"}
	}
	if len(specs) > 0 {
		jobs, ok = sh.chosenJobs("disown", specs)
	}
	if !f.has('h') {
		sh.jobs = slices.DeleteFunc(sh.jobs, func(j *job) bool { return slices.Contains(jobs, j) })
	}
	return statusOf(ok)
}

// resume is fg and bg. No job is ever suspended, so fg only waits.
func (sh *Shell) resume(args []string) int {
	if !sh.options.has(optMonitor) {
		return sh.failf(1, "%s: no job control", args[0])
	}
	jobs, ok := sh.chosenJobs(args[0], append(operandsOf(args), "%+")[:1])
	if !ok || args[0] == "bg" || jobs[0].parent != sh.proc.PID {
		return statusOf(ok)
	}
	sh.print(jobs[0].stmt.String() + "\n")
	if sh.await(sh.ctx, jobs[0]) == nil {
		sh.sys.procs.Signal(proc.Signal(stopCode(sh.ctx)-128), func(p *proc.Proc) bool { return p.Group == jobs[0].pid })
		return stopCode(sh.ctx)
	}
	return jobs[0].code
}
