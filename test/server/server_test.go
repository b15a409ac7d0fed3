// Package server_test tests what is the host's own: starting and stopping,
// who is admitted, and the commands that operate a server.
package server_test

import (
	"encoding/json"
	"os"
	osexec "os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func TestStartSaysItsIsolationAndCompilesOnlyWhatIsUsed(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{Config: "[server]\nlog_format = \"json\""})
	s.Get(t, "/healthz").OK()
	s.AwaitLog(t, `"isolation":"`+s.Isolation+`"`)
	if log := s.Log(); strings.Contains(log, "plugin loaded") {
		t.Errorf("the log at start is:\n%s", log)
	}
	exec(t, s).OK()
	s.Stop(t)
	var loaded []string
	for line := range strings.Lines(s.Log()) {
		var record struct{ Msg, Plugin string }
		if err := json.Unmarshal([]byte(line), &record); err != nil {
			t.Errorf("%q: %v", line, err)
		} else if record.Msg == "plugin loaded" {
			loaded = append(loaded, record.Plugin)
		}
	}
	if strings.Join(loaded, " ") != "bash" {
		t.Errorf("loaded %q", loaded)
	}

	again := harness.Start(t, harness.Options{Isolation: harness.None, Config: "plugins.bash.preload = true"})
	again.AwaitLog(t, `isolation is \"none\"`)
	again.AwaitLog(t, "plugin=bash version=0.1.0 cached=true")
}

func TestRequestsThatNoPluginTakes(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{Config: "limits.request_body = \"1 KiB\"\nplugins.nodejs.enabled = false"})
	s.Get(t, "/v1/nodejs/info").Fails(404, "/v1/nodejs/info")
	s.Post(t, "/v1/code/execute", J{"language": "js", "code": "1"}).Fails(422, "language", "js")
	s.Get(t, "/v1/shell/ws").Fails(426, "WebSocket")
	s.Post(t, "/v1/bash/exec", J{"command": strings.Repeat("x", 2000)}).Fails(413, "limits.request_body")
	if r := s.Get(t, "/v1/bash/exec").Fails(405, "POST"); r.Header.Get("Allow") != "POST" || !strings.Contains(r.Header.Get("Content-Security-Policy"), "sandbox") {
		t.Errorf("the headers are %v", r.Header)
	}
}

func TestSandboxContextAndPackages(t *testing.T) {
	t.Parallel()
	harness.NeedPython(t, "")
	harness.Need(t, "node")
	s := harness.Start(t, harness.Options{})
	s.Get(t, "/v1/sandbox").OK().Has("workspace", s.Workspace).Has("home_dir", s.Home).Has("detail.runtime.python.0.ver", "3.").Has("data", s.Workspace)
	s.Get(t, "/v1/sandbox/packages/python").OK().Has("data", "ipykernel==")
	harness.WriteFile(t, filepath.Join(s.Workspace, "node_modules", "local", "package.json"), `{"name":"local","version":"1.2.3"}`)
	s.Get(t, "/v1/sandbox/packages/nodejs").OK().Has("data", "local@1.2.3")
}

// onlyBash returns an environment in which bash is the only program to be found.
func onlyBash(t *testing.T) []string {
	harness.Need(t, "bash")
	dir := t.TempDir()
	bash, _ := osexec.LookPath("bash")
	if err := os.Symlink(bash, filepath.Join(dir, "bash")); err != nil {
		t.Fatal(err)
	}
	return []string{"PATH=" + dir, "HOME=" + dir, "PYENV_ROOT=" + dir, "NVM_DIR=" + dir, "JUPYTER_PATH="}
}

func TestMissingRuntimeDisablesOnlyItsExecutor(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{Env: onlyBash(t), OwnPythons: true, Config: `runtimes.ruby.command = ["no-such-ruby", "{file}"]`})
	s.Post(t, "/v1/code/execute", J{"language": "python", "code": "1"}).Fails(503, "sandhost setup")
	s.Post(t, "/v1/code/execute", J{"language": "ruby", "code": "1"}).Fails(503, "no-such-ruby")
	s.Get(t, "/v1/code/info").OK()
	s.Get(t, "/v1/sandbox").OK()
	exec(t, s).OK(J{"exit_code": 0})

	doctor := harness.Command(t, s.Dir, "doctor")
	doctor.Env = append(doctor.Env, onlyBash(t)...)
	output, err := doctor.CombinedOutput()
	if _, summary, _ := strings.Cut(string(output), "sandhost: missing: "); !strings.Contains(summary, "ruby") || strings.Contains(summary, "bash") {
		t.Errorf("doctor's last line should name ruby and not bash:\n%s", output)
	}
	for _, want := range []string{"ok       bash", "MISSING", "no-such-ruby", "-> "} {
		if err == nil || !strings.Contains(string(output), want) {
			t.Errorf("want %q and a failure from doctor: %v\n%s", want, err, output)
		}
	}
}

func TestCommandLineErrorsNameTheCause(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{})
	dir := t.TempDir()
	harness.WriteFile(t, dir+"/typo.toml", "[server]\n\nlisen = \"x\"")
	harness.WriteFile(t, dir+"/setting.toml", "[plugins.bash.config]\nmax_session = 1")
	harness.WriteFile(t, dir+"/newer/FORMAT", "sandhost-data 99")
	for args, want := range map[string]string{
		"serve --config typo.toml":                               "typo.toml:3: server.lisen: unknown key",
		"serve --config setting.toml":                            "setting.toml:2: plugins.bash.config.max_session: unknown key; the keys of plugin \"bash\" are: idle_timeout, max_sessions",
		"serve --config absent.toml":                             "absent.toml",
		"serve --isolation docker":                               `is not one of namespace`,
		"serve --listen 127.0.0.1:0 --data-dir newer":            `"sandhost-data 99"`,
		"serve --listen " + strings.TrimPrefix(s.URL, "http://"): "already in use",
		"serve extra": `["extra"]`,
		"sevre":       `no command "sevre"`,
		"reload":      "no server answers",
	} {
		output, err := harness.Command(t, dir, strings.Fields(args)...).CombinedOutput()
		if err == nil || !strings.Contains(string(output), want) {
			t.Errorf("sandhost %s: want %q and a failure: %v\n%s", args, want, err, output)
		}
	}
}
