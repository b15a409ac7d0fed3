package namespace

import (
	"math"
	"os"
	"path"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/runtimes/internal/cgroup"
	"github.com/sandhost/sandhost/runtimes/namespace/internal/pid1"
)

// Programs such as the JVM, Node and Go size their heaps and threads by the files of their
// cgroup. A sandbox gets read-only files that state its limits, however those are enforced.

// legacyControllers are those of cgroup version 1 that programs look for.
var legacyControllers = []string{"memory", "cpu", "cpuacct", "cpuset", "pids"}

// hostCgroupPaths returns the server's own lines of /proc/self/cgroup, as the controllers and the
// path of each. legacy says that the host has one of the [legacyControllers] in version 1.
func hostCgroupPaths() (names []string, legacy bool) {
	memberships, _ := os.ReadFile("/proc/self/cgroup") // a kernel without cgroups has none
	for line := range strings.Lines(string(memberships)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) < 3 {
			continue
		}
		controllers := strings.Split(fields[1], ",")
		known := slices.ContainsFunc(controllers, func(name string) bool { return slices.Contains(legacyControllers, name) })
		if legacy = legacy || known; known || fields[1] == "" {
			names = append(append(names, fields[1], fields[2]), controllers...)
		}
	}
	return names, legacy
}

// limitFiles returns the sandbox's /sys/fs/cgroup: the files of version 2, and those of version 1 if the host has it.
func (s *Sandbox) limitFiles() pid1.LimitFiles {
	const period, noLegacyLimit = "100000", "9223372036854771712"
	limits := s.opts.Limits
	quota := int64(limits.CPU * 100_000)
	or := func(limit int64, none string) string {
		if limit == 0 {
			return none
		}
		return strconv.FormatInt(limit, 10)
	}
	files := map[string]string{
		"cgroup.controllers": "cpu memory pids", "pids.max": or(int64(limits.Processes), "max"),
		"memory.max": or(limits.Memory, "max"), "memory.high": "max", "memory.low": "0", "memory.swap.max": "0",
		"cpu.max": or(quota, "max") + " " + period, "cpu.weight": "100",
	}
	paths, legacy := hostCgroupPaths()
	if s.cell != nil { // gVisor has only version 1
		paths, legacy = append(paths, legacyControllers...), true
	}
	if legacy {
		memory := or(limits.Memory, noLegacyLimit)
		files["memory.limit_in_bytes"], files["memory.memsw.limit_in_bytes"], files["memory.soft_limit_in_bytes"] = memory, memory, noLegacyLimit
		files["cpu.cfs_quota_us"], files["cpu.cfs_period_us"], files["cpu.shares"] = or(quota, "-1"), period, "1024"
	}
	for name := range files {
		files[name] += "\n"
	}
	for _, group := range []string{s.cgroups.Work, s.cgroups.Group(cgroup.Memory), s.cgroups.Group(cgroup.CPU)} {
		paths = append(paths, strings.TrimPrefix(group, pid1.CgroupFolder))
	}
	aliases := strings.FieldsFunc(strings.Join(paths, "/"), func(r rune) bool { return r == '/' })
	slices.Sort(aliases)
	return pid1.LimitFiles{Files: files, Aliases: slices.Compact(aliases), MovesTo: s.displayChild()}
}

// displayChild returns the first name in the path of the sandbox's cgroup, if it is to see
// the group from [cgroup.Sandbox.Display], or else "". Java 25 accepts only real files of version 2.
func (s *Sandbox) displayChild() string {
	if work := s.cgroups.Work; work == "" || s.cell != nil || s.cgroups.Group(cgroup.Memory) != work || s.cgroups.Group(cgroup.CPU) != work {
		return ""
	}
	first, _, _ := strings.Cut(strings.TrimPrefix(s.cgroups.Work, pid1.CgroupFolder+"/"), "/")
	return first
}

// usageMounts adds the kernel's own files to the [Sandbox.limitFiles], where the sandbox has a cgroup.
func (s *Sandbox) usageMounts() (mounts []runtimes.Mount) {
	if s.cell != nil { // they would count the guest kernel too
		return nil
	}
	if limits, child := s.opts.Limits, s.displayChild(); child != "" {
		if group, err := s.cgroups.Display(limits.Memory, limits.CPU, limits.Processes, child); err == nil { // or the plain files stay
			mounts = append(mounts, runtimes.Mount{Path: pid1.CgroupFolder, Source: group})
		}
	}
	show := func(group, source, name string) {
		if group != "" {
			mounts = append(mounts, runtimes.Mount{Path: path.Join(pid1.CgroupFolder, name), Source: path.Join(group, source)})
		}
	}
	memory := s.cgroups.Group(cgroup.Memory)
	if memory == s.cgroups.Work {
		show(memory, "memory.current", "memory.current")
		show(memory, "memory.events", "memory.events")
	} else {
		show(memory, "memory.usage_in_bytes", "memory.current")
		show(memory, "memory.usage_in_bytes", "memory.usage_in_bytes")
	}
	show(memory, "memory.stat", "memory.stat")
	show(s.cgroups.Work, "cpu.stat", "cpu.stat")
	return mounts
}

// limitEnv returns the variables by which nproc, OpenMP, BLAS and Python's os.cpu_count learn of a CPU limit.
func limitEnv(limits runtimes.Limits) map[string]string {
	cores := int(math.Ceil(limits.CPU))
	if cores == 0 || cores >= runtime.NumCPU() {
		return nil
	}
	return map[string]string{"OMP_NUM_THREADS": strconv.Itoa(cores), "PYTHON_CPU_COUNT": strconv.Itoa(cores)}
}
