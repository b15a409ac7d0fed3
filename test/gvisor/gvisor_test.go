// Package gvisor_test tests what is particular to the driver of isolation "gvisor", from the outside.
// The executors' own suites run at this level with SANDHOST_TEST_ISOLATION=gvisor.
package gvisor_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

type J = harness.J

func start(t *testing.T, config string, args ...string) *harness.Server {
	t.Helper()
	return harness.Start(t, harness.Options{Isolation: harness.GVisor, Config: "plugins.jupyter.config.spare = false\n" + config, Args: args, NoRace: true})
}

// box is a named sandbox of a server.
type box struct {
	*harness.Server
	id string
}

func create(t *testing.T, s *harness.Server, body J) box {
	t.Helper()
	r := s.Post(t, "/v1/sandboxes", body).OK()
	if t.Failed() {
		t.FailNow()
	}
	return box{s, r.Text("data.id")}
}

func (b box) api(route string) string { return "/sandboxes/" + b.id + route }

func (b box) exec(t *testing.T, command string) harness.Reply {
	t.Helper()
	return b.Post(t, b.api("/v1/bash/exec"), J{"command": command})
}

// prints asserts a command's output, without the space around it.
func (b box) prints(t *testing.T, want, command string) {
	t.Helper()
	if r := b.exec(t, command).OK(); strings.TrimSpace(r.Text("data.stdout")) != want {
		t.Errorf("%s\nprinted %q, and on stderr %q\n   want %q", command, r.Text("data.stdout"), r.Text("data.stderr"), want)
	}
}

// whichKernel prints "gvisor" on gVisor, and "host" elsewhere.
const whichKernel = `dmesg 2>/dev/null | grep -q gVisor && echo gvisor || echo host`

func TestLevelsShareAServerAndItsSnapshots(t *testing.T) {
	t.Parallel()
	const templates = "[templates]\nguarded.isolation = \"gvisor\"\nplain.isolation = \"namespace\"\nlight.isolation = \"virtual\"\n"
	for _, level := range []string{harness.Namespace, harness.GVisor} {
		t.Run("a server at "+level, func(t *testing.T) {
			config := fmt.Sprintf("sandbox.isolation = %q\nsandbox.runsc = %q\n%s", level, harness.Runsc(t), templates)
			s := harness.Start(t, harness.Options{Isolation: level, Config: config, NoRace: true})
			var snapshot, want string
			for _, c := range []struct{ template, kernel string }{{"guarded", "gvisor"}, {"light", "host"}, {"plain", "host"}, {"guarded", "gvisor"}} {
				body := J{"template": c.template}
				if snapshot != "" {
					body["snapshot"] = snapshot
				}
				b := create(t, s, body)
				want += c.template
				b.prints(t, c.kernel, whichKernel)
				b.prints(t, want, "mkdir -p notes; printf "+c.template+" >>notes/levels; cat notes/levels")
				snapshot = s.Post(t, "/v1/sandboxes/"+b.id+"/snapshot", J{}).OK().Text("data.id")
			}
			report, _ := s.CLI(t, "doctor")
			harness.Contains(t, report, "gvisor: a sandbox starts", "namespace: a sandbox starts")
		})
	}
}

func TestConfinement(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{Isolation: harness.GVisor, Config: "[templates.open.network]\nmode = \"host\"", Token: "the-token-of-this-test", NoRace: true})
	b := box{s, "default"}
	b.prints(t, "1000 0000000000000000", `echo $(id -u) $(awk '/CapEff/ {print $2}' /proc/self/status)`)
	for _, command := range []string{
		"touch /usr/x", "mv /usr /x", "mv /tmp /x", "mount -t tmpfs none /tmp", "kill -9 1", "unshare -Urm true", "ulimit -u unlimited", "cat /proc/1/environ", "ls /proc/1/fd/", "ls " + s.DataDir + "/sandboxes",
		"touch f && chmod u+s f", "fallocate -l 1G big",
	} {
		b.prints(t, "refused", "if "+command+"; then echo allowed; else echo refused; fi")
	}
	// The workspace is the host's folder, and each side sees the other's changes at once.
	harness.WriteFile(t, filepath.Join(s.Workspace, "both"), "from the host\n")
	b.prints(t, "from the host", "cat both; echo from inside >new && mv new both")
	if got := harness.ReadFile(t, s.Workspace, "both"); got != "from inside\n" {
		t.Errorf("the host reads %q", got)
	}
	s.Post(t, "/v1/sandboxes", J{"template": "open"}).Fails(409, `"host"`, `"namespace"`)
}

func TestAnImageHasRootAndItsUsers(t *testing.T) {
	t.Parallel()
	s := start(t, "")
	s.ImportSystem(t, harness.Debian)
	b := create(t, s, J{"image": harness.Debian})
	b.prints(t, "gvisor", whichKernel)
	b.prints(t, "0 leaf", `mkdir /usr/share/base-files/new && echo leaf >/usr/share/base-files/new/f &&
		python3 -c 'import os; os.rename("/usr/share/base-files", "/moved")' && echo $(id -u) $(cat /moved/new/f)`)
	if report, _ := s.CLI(t, "doctor"); strings.Contains(report, "only root") {
		return // the server has no subordinate ids
	}
	b.prints(t, "agent root agent", `useradd -m agent && echo 'agent ALL=NOPASSWD: ALL' >/etc/sudoers.d/agent &&
		su - agent -c 'touch mine; echo $(whoami) $(sudo whoami) $(stat -c %U mine)'`)
	fork := box{s, s.Post(t, "/v1/sandboxes/"+b.id+"/fork", J{}).OK().Text("data.id")}
	fork.prints(t, "agent root", `su - agent -c 'echo $(stat -c %U mine) $(sudo whoami)'`)
}

// cgroupsOf returns the folders of the groups that some processes are in, where a server has made them.
func cgroupsOf(processes []harness.Child) (groups []string) {
	for _, p := range processes {
		memberships, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", p.PID)) // it may have ended
		for line := range strings.Lines(string(memberships)) {
			if fields := strings.SplitN(strings.TrimSpace(line), ":", 3); strings.Contains(fields[2], "/sandhost-") && strings.Contains(p.Command, "runsc") {
				found, _ := filepath.Glob("/sys/fs/cgroup/*" + fields[2])
				groups = append(append(groups, found...), "/sys/fs/cgroup"+fields[2])
			}
		}
	}
	return groups
}

func TestNothingIsLeftBehind(t *testing.T) {
	t.Parallel()
	for _, end := range []string{"stop", "kill"} {
		t.Run(end, func(t *testing.T) {
			s := start(t, "")
			b := create(t, s, J{})
			b.prints(t, "", "echo kept >file; setsid sleep 600 >/dev/null 2>&1 &")
			isKernel := func(p harness.Child) bool { return strings.HasPrefix(p.Command, "runsc-sandbox") }
			var running []harness.Child
			harness.Eventually(t, "one more gVisor is kept ready", func() bool {
				running = s.Descendants(t)
				return len(slices.DeleteFunc(slices.Clone(running), func(p harness.Child) bool { return !isKernel(p) })) >= 2
			})
			groups := cgroupsOf(running)
			if end == "stop" {
				s.Stop(t)
			} else {
				s.Kill(t)
			}
			for _, p := range running {
				harness.AwaitEnd(t, p.PID)
			}
			if mounts := harness.ReadFile(t, "/proc/self/mountinfo"); strings.Contains(mounts, s.DataDir) {
				t.Errorf("a mount is left:\n%s", mounts)
			}
			// A killed server's cgroups are empty, and the next server removes them.
			b.Server = start(t, "", "--data-dir", s.DataDir)
			b.prints(t, "kept", "cat file")
			for _, group := range groups {
				if _, err := os.Stat(group); err == nil {
					t.Errorf("the cgroup %s is left", group)
				}
			}
		})
	}
}

func TestDoctorNamesWhatIsWrongWithRunsc(t *testing.T) {
	t.Parallel()
	harness.Runsc(t)
	other, err := exec.LookPath("false")
	if err != nil {
		t.Fatal(err)
	}
	dir := harness.TempDir(t)
	for runsc, want := range map[string]string{filepath.Join(dir, "missing"): "sandbox.runsc cannot be run", other: "could not start gVisor"} {
		for _, config := range []string{"[sandbox]\nisolation = \"gvisor\"\n", "[templates.guarded]\nisolation = \"gvisor\"\n[sandbox]\n"} {
			harness.WriteFile(t, filepath.Join(dir, "sandbox.toml"), fmt.Sprintf("%srunsc = %q\n", config, runsc))
			report, err := harness.Command(t, dir, "doctor").CombinedOutput()
			if harness.Contains(t, string(report), want, runsc, "make runsc"); err == nil {
				t.Errorf("doctor has passed with %s", runsc)
			}
		}
	}
}
