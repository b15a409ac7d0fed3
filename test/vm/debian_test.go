//go:build deploy

package vm

import (
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

type J = harness.J

// serverGroup prints the cgroup of the one server that runs.
const serverGroup = `cut -d: -f3 /proc/$(pgrep -f '^(/usr/local/bin/)?sandhost serve$')/cgroup`

// showGroup is typed at a shell, and prints what a server could spoil in that shell's cgroup.
const showGroup = `g=/sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup); echo "type=$(cat $g/cgroup.type) controllers=$(cat $g/cgroup.subtree_control) groups=$(find $g -mindepth 1 -type d | wc -l)."` + "\n"

const untouchedGroup = "type=domain controllers= groups=0."

func TestOnDebianWithSystemd(t *testing.T) {
	m := boot(t)
	if got := m.run(t, "root", "cat /proc/1/comm; findmnt -no FSTYPE -t cgroup,cgroup2"); got != "systemd\ncgroup2" {
		t.Fatalf("want systemd and only cgroup v2, got %q", got)
	}
	// They go in turn, as each server takes port 8080 and the first compiles the plugins for the rest.
	for _, step := range []struct {
		name string
		run  func(*testing.T, *machine)
	}{
		{"APlainUserHasAGateway", gateway},
		{"APlainUserStartsItFromALoginShell", plainUser},
		{"ItOutlivesTheLogoutUnderNohup", underNohup},
		{"ItStaysInASharedGroupThatHasALimit", inALimitedGroup},
		{"RootStartsItFromALoginShell", asRoot},
		{"TheUnitOfTheReleaseRunsIt", asAService},
	} {
		if !t.Run(step.name, func(t *testing.T) { step.run(t, m) }) {
			return
		}
	}
}

func plainUser(t *testing.T, m *machine) {
	term := m.login(t, "ada")
	term.send(t, "sandhost serve\n")
	term.await(t, "listening")
	api := term.api
	harness.Contains(t, m.run(t, "root", serverGroup), "/user@1000.service/", "/sandhost-", ".scope/server")

	if got := bash(t, api, "default", "echo hi from $(hostname)"); got != "hi from sandbox\n" {
		t.Errorf("got %q", got)
	}
	api.Post(t, "/v1/jupyter/execute", J{"code": "print(6 * 7)", "timeout": 300}).OK(J{"status": "ok", "outputs.0.text": "42\n"})
	forkWhileWriting(t, api)
	limitMemory(t, api)
	harness.Contains(t, m.run(t, "root", "cat $(find /sys/fs/cgroup/user.slice -path '*/work/memory.max')"), "134217728")
	if box := api.Post(t, "/v1/sandboxes", J{"limits": J{"cpu": 0.5}}).OK(); box.Len("data.unenforced") > 0 {
		t.Errorf("a limit is not enforced: %s", box.Body)
	}
	harness.Contains(t, m.run(t, "root", "cat $(find /sys/fs/cgroup/user.slice -path '*/work/cpu.max')"), "50000 100000")

	interrupt(t, m, term)
	await(t, "the scope has gone", func() bool { return m.run(t, "root", "find /sys/fs/cgroup -name 'sandhost-*'") == "" })
	harness.Contains(t, m.run(t, "ada", "sandhost doctor || true"), "enforced by cgroup")
}

func underNohup(t *testing.T, m *machine) {
	m.run(t, "root", "echo UserStopDelaySec=0 >>/etc/systemd/logind.conf && systemctl restart systemd-logind")
	m.run(t, "ada", "nohup sandhost serve >log 2>&1 </dev/null & until grep -q listening log; do sleep 1; done")
	await(t, "ada has logged out", func() bool {
		return m.run(t, "root", "loginctl show-user ada --property State --value || true") != "active"
	})
	harness.Contains(t, m.run(t, "root", "sandhost exec --url http://127.0.0.1:8080 -- echo still here"), "still here")
	harness.Contains(t, m.run(t, "root", "systemctl is-active user@1000.service; "+serverGroup), "active\n", ".scope/server")

	m.run(t, "root", "kill $(pgrep -f '^sandhost serve$')")
	await(t, "nothing of ada's is left", func() bool { return m.run(t, "root", "pgrep -u ada || true") == "" })
}

// The group is writable and has the controllers, so the kernel would let the server spoil it.
func inALimitedGroup(t *testing.T, m *machine) {
	term := m.login(t, "ada")
	term.send(t, "exec systemd-run --user --scope --unit limited -p Delegate=yes -p MemoryMax=2G bash\n")
	term.await(t, "Running scope")
	term.send(t, "sandhost serve\n")
	term.await(t, "listening")
	if got := m.run(t, "root", serverGroup); !strings.HasSuffix(got, "/limited.scope") {
		t.Errorf("the server is in %s", got)
	}
	forkWhileWriting(t, term.api)
	limitMemory(t, term.api)
	interrupt(t, m, term)
}

func asRoot(t *testing.T, m *machine) {
	m.run(t, "root", "mkdir -p .cache && cp -r ~ada/.cache/sandhost .cache")
	term := m.login(t, "root")
	term.send(t, "sandhost serve\n")
	term.await(t, "listening")
	harness.Contains(t, m.run(t, "root", serverGroup), "/user-0.slice/sandhost-", ".scope/server")
	limitMemory(t, term.api)
	interrupt(t, m, term)
}

func asAService(t *testing.T, m *machine) {
	m.run(t, "root", `useradd --system --home-dir /var/lib/sandhost --shell /usr/sbin/nologin sandhost &&
		cp -r ~ada/.cache/sandhost /var/cache && chown -R sandhost: /var/cache/sandhost &&
		systemctl daemon-reload && systemctl start sandhost`)
	await(t, "the service listens", func() bool {
		return strings.Contains(m.run(t, "root", "systemctl is-active sandhost && journalctl -u sandhost"), "listening")
	})
	if got := m.run(t, "root", serverGroup); got != "/system.slice/sandhost.service/server" {
		t.Errorf("the server is in %s", got)
	}
	limitMemory(t, m.login(t, "ada").api)
	harness.Contains(t, m.run(t, "root", "systemctl reload sandhost && systemctl stop sandhost && systemctl show --property Result sandhost"), "Result=success")
}

// interrupt ends the server with Ctrl-C, and checks that the shell's cgroup is as it was.
func interrupt(t *testing.T, m *machine, term *terminal) {
	t.Helper()
	term.send(t, "\x03")
	await(t, "the server has ended", func() bool { return m.run(t, "root", "pgrep -x sandhost || true") == "" })
	term.send(t, `echo "exit=$?."; `+showGroup)
	await(t, "the shell has answered", func() bool { return strings.Contains(term.text(), "\ntype=") })
	harness.Contains(t, term.text(), "exit=0.", untouchedGroup)
}

// bash returns the output of a command that must succeed.
func bash(t *testing.T, api *harness.Server, sandbox, command string) string {
	t.Helper()
	return api.Post(t, "/sandboxes/"+sandbox+"/v1/bash/exec", J{"command": command}).OK(J{"exit_code": 0}).Text("data.stdout")
}

// Each transaction moves money between the database's two halves, so a fork that is not one moment has another total.
const transfers = `sqlite3 bank.db "create table a(n, pad); insert into a select 100, randomblob(3000) from generate_series(1, 2000)"
yes "begin; update a set n = n + 1 where rowid <= 1000; update a set n = n - 1 where rowid > 1000; commit;" | sqlite3 bank.db >/dev/null 2>&1 &
until [ -e bank.db-journal ]; do sleep 0.01; done`

func forkWhileWriting(t *testing.T, api *harness.Server) {
	t.Helper()
	source := api.Post(t, "/v1/sandboxes", J{}).OK().Text("data.id")
	bash(t, api, source, transfers)
	for range 3 {
		fork := api.Post(t, "/v1/sandboxes/"+source+"/fork", J{}).OK().Text("data.id")
		if got := bash(t, api, fork, `sqlite3 bank.db "pragma integrity_check; select sum(n) from a"`); got != "ok\n200000\n" {
			t.Errorf("the fork's database: %q", got)
		}
		api.Do(t, "DELETE", "/v1/sandboxes/"+fork, nil).OK()
	}
	bash(t, api, source, "pgrep -x sqlite3") // it was writing all along
	api.Do(t, "DELETE", "/v1/sandboxes/"+source, nil).OK()
}

func limitMemory(t *testing.T, api *harness.Server) {
	t.Helper()
	id := api.Post(t, "/v1/sandboxes", J{"limits": J{"memory": "128 MiB"}}).OK().Text("data.id")
	api.Post(t, "/sandboxes/"+id+"/v1/bash/exec", J{"command": `python3 -c 'import time; held = b"x" * (400 << 20); time.sleep(120)'`}).
		OK(J{"exit_code": 137})
	if got := bash(t, api, id, `python3 -c 'print(len(b"x" * (32 << 20)))'`); got != "33554432\n" {
		t.Errorf("within the limit: %q", got)
	}
}
