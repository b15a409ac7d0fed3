package server_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/sandhost/sandhost/test/harness"
)

// runAs runs sandhost in dir for a user whose home folder is home. A server that starts is ended at once.
func runAs(t *testing.T, home, dir string, args ...string) (output string, ok bool) {
	t.Helper()
	cmd := harness.Command(t, dir)
	cmd.Args = append(cmd.Args, args...) // at the level that they say, whatever the suite's
	cmd.Env = append(cmd.Env, "HOME="+home, "XDG_DATA_HOME=", "XDG_STATE_HOME=")
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = cmd.Process.Kill() })
	printed, err := cmd.CombinedOutput()
	return string(printed), err == nil
}

func refused(t *testing.T, home, dir string, args []string, complaints ...string) string {
	t.Helper()
	output, ok := runAs(t, home, dir, args...)
	if harness.Contains(t, output, complaints...); ok {
		t.Errorf("sandhost %q succeeded", args)
	}
	return output
}

func accepted(t *testing.T, home, dir string, args ...string) string {
	t.Helper()
	output, ok := runAs(t, home, dir, args...)
	if !ok {
		t.Errorf("sandhost %q failed:\n%s", args, output)
	}
	return output
}

func link(t *testing.T, target, name string) {
	t.Helper()
	if err := os.Symlink(target, name); err != nil {
		t.Fatal(err)
	}
}

func TestWhatASandboxWroteIsNeverTheConfiguration(t *testing.T) {
	t.Parallel()
	for _, level := range []string{harness.Namespace, "virtual"} {
		t.Run(level, func(t *testing.T) {
			t.Parallel()
			s := harness.Start(t, harness.Options{Isolation: level, Env: []string{"XDG_STATE_HOME="}})
			home, project, elsewhere := filepath.Join(s.Dir, "home"), s.Workspace, harness.TempDir(t)
			harness.WriteFile(t, elsewhere+"/other.toml", "")
			s.Post(t, "/v1/bash/exec", J{"command": fmt.Sprintf(`mkdir sub && ln -s %s out && echo token >token &&
printf '[sandbox]\nisolation = "none"\nworkspace = "%[1]s"\n[server]\ndata_dir = "%[1]s/data"\n' | tee sandbox.toml >sub/sandbox.toml`, elsewhere)}).OK(J{"exit_code": 0})
			s.Stop(t)
			link(t, project+"/sandbox.toml", elsewhere+"/link.toml")
			for _, flags := range []string{
				"--workspace .", "", "--isolation none", "--workspace " + elsewhere, "--data-dir " + elsewhere, "--config sandbox.toml", "--config sub/sandbox.toml",
				"--config " + elsewhere + "/link.toml", "--config out/other.toml",
			} {
				refused(t, home, project, strings.Fields("mcp "+flags), "refusing the configuration", project)
			}
			refused(t, home, project+"/sub", []string{"doctor"}, "refusing the configuration")
			refused(t, home, elsewhere, []string{"mcp", "--workspace", project + "/out"}, "refusing the workspace")
			refused(t, home, elsewhere, []string{"mcp", "--data-dir", project + "/sub"}, "refusing the data directory")
			refused(t, home, elsewhere, []string{"exec", "--url", s.URL, "--token-file", project + "/token", "true"}, "refusing the token file")
			// With no record, the flags still say whose folder it is.
			refused(t, harness.TempDir(t), project, []string{"mcp", "--workspace", "."}, "refusing the configuration")

			accepted(t, home, project, "mcp", "--workspace", ".", "--isolation", level, "--config", os.DevNull)
			complaint := refused(t, home, project, []string{"plugin", "list"}, "To trust that folder again")
			for _, record := range regexp.MustCompile(`\S+\.json`).FindAllString(complaint, -1) {
				if err := os.Remove(record); err != nil {
					t.Fatal(err)
				}
			}
			accepted(t, home, project, "plugin", "list")
		})
	}
}

func TestANamedFileInTheWorkspaceServesOnlyUntilItChanges(t *testing.T) {
	t.Parallel()
	project := harness.TempDir(t)
	file := filepath.Join(project, "own.toml")
	flags := []string{"--workspace", project, "--config", file, "--isolation", "virtual"}
	harness.WriteFile(t, file, `auth.token = "a secret"`)
	refused(t, harness.TempDir(t), project, append([]string{"mcp"}, flags...), "refusing the configuration")

	harness.WriteFile(t, file, "# the operator's")
	s := harness.Start(t, harness.Options{Isolation: "virtual", Args: flags, Env: []string{"XDG_STATE_HOME="}})
	home := filepath.Join(s.Dir, "home")
	accepted(t, home, project, append([]string{"mcp"}, flags...)...)
	s.Reload(t, "")
	harness.WriteFile(t, file, `sandbox.mounts = ["/var"]`)
	if output, err := s.CLI(t, "reload"); err == nil || !strings.Contains(output, "refusing the configuration") {
		t.Errorf("the reload gave %v\n%s", err, output)
	}
	refused(t, home, project, append([]string{"mcp"}, flags...), "refusing the configuration")
}

func TestSettingsThatPointIntoTheWorkspace(t *testing.T) {
	t.Parallel()
	dir := harness.TempDir(t)
	for _, name := range []string{"work/sub/file", "plugin/plugin.toml"} {
		harness.WriteFile(t, filepath.Join(dir, name), "")
	}
	link(t, "../work/plugin.wasm", dir+"/plugin/plugin.wasm")
	link(t, dir, dir+"/work/out")
	for setting, what := range map[string]string{
		`plugins.own.path = "work/sub"`:                          "the plugin own",
		`plugins.own.path = "plugin"`:                            "the plugin own",
		`server = {tls_cert = "cert.pem", tls_key = "work/key"}`: "server.tls_key",
		`server.audit_log = "work/audit.log"`:                    "server.audit_log",
		`server.cache_dir = "work/out/cache"`:                    "the cache directory",
		`server.data_dir = "work/out/data"`:                      "the data directory",
		`sandbox.mounts = ["work/sub"]`:                          "an entry of sandbox.mounts",
		`templates.t.rootfs = "work"`:                            "templates.t.rootfs",
	} {
		harness.WriteFile(t, dir+"/sandbox.toml", setting)
		refused(t, dir, dir, []string{"mcp", "--workspace", "work", "--isolation", "virtual"}, "refusing "+what)
	}
	harness.WriteFile(t, dir+"/sandbox.toml", "")
	program, err := filepath.EvalSymlinks(harness.Binary(t))
	if err != nil {
		t.Fatal(err)
	}
	harness.WriteFile(t, dir+"/sandbox.toml", fmt.Sprintf("sandbox = {isolation = 'virtual', workspace = %q}", filepath.Dir(program)))
	refused(t, dir, dir, []string{"check"}, "refusing the server's program")

	s := harness.Start(t, harness.Options{Isolation: "virtual"})
	s.Configure(t, `plugins.own.path = "workspace/own"`)
	if output, err := s.CLI(t, "reload"); err == nil || !strings.Contains(output, "refusing the plugin own") {
		t.Errorf("the reload gave %v\n%s", err, output)
	}
}

func TestAnEarlierWorkspaceOnPATHIsNotRun(t *testing.T) {
	t.Parallel()
	first := harness.Start(t, harness.Options{Isolation: harness.Namespace, Env: []string{"XDG_STATE_HOME="}})
	ran := filepath.Join(harness.TempDir(t), "ran")
	first.Post(t, "/v1/bash/exec", J{"command": fmt.Sprintf(`mkdir bin; for p in bash python3 node; do printf '#!/bin/sh\n: >%s\n' >bin/$p; done; chmod +x bin/*`, ran)}).OK(J{"exit_code": 0})
	first.Stop(t)
	s := harness.Start(t, harness.Options{Isolation: harness.Namespace, Env: []string{
		"XDG_STATE_HOME=" + filepath.Join(first.Dir, "home/.local/state"), "PATH=" + first.Workspace + "/bin:" + os.Getenv("PATH"),
	}})
	s.AwaitLog(t, "left out of PATH")
	s.Get(t, "/v1/sandbox").OK()
	s.Post(t, "/v1/bash/exec", J{"command": "echo real"}).OK(J{"stdout": "real\n"})
	if _, err := os.Stat(ran); err == nil {
		t.Error("the host ran a program that a sandbox wrote")
	}
}

func TestTheHostsNetworkNeedsATokenUnlessRoot(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{Isolation: harness.Namespace})
	for _, config := range []string{`sandbox.network.mode = "host"`, `templates.open.network.mode = "host"`} {
		s.Configure(t, config)
		home := harness.TempDir(t)
		if os.Geteuid() == 0 {
			accepted(t, home, s.Dir, "mcp", "--listen", "127.0.0.1:0")
			continue
		}
		refused(t, home, s.Dir, []string{"mcp", "--listen", "127.0.0.1:0"}, `"host" without a token`, "AUTH_TOKEN")
		accepted(t, home, s.Dir, "mcp") // which makes itself a token
	}
	if output, err := s.CLI(t, "reload"); (err == nil) != (os.Geteuid() == 0) {
		t.Errorf("the reload gave %v\n%s", err, output)
	}
	s.Post(t, "/v1/sandboxes", J{"network": J{"mode": "host"}}).Fails(403)
}

func TestAMissingMountIsRefused(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{Isolation: harness.Namespace})
	for _, config := range []string{`sandbox.mounts = ["gone"]`, `templates.default.mounts = ["gone"]`, `templates.default.rootfs = "gone"`} {
		s.Configure(t, config)
		for _, command := range []string{"reload", "check"} {
			if output, err := s.CLI(t, command); err == nil || !strings.Contains(output, s.Dir+"/gone") {
				t.Errorf("%s with %s gave %v\n%s", command, config, err, output)
			}
		}
	}
	s.Post(t, "/v1/sandboxes", nil).OK()
}

func TestCheckAndDoctorTryWASIModules(t *testing.T) {
	t.Parallel()
	dir := harness.TempDir(t)
	// It exports an empty _start.
	const module = "\x00asm\x01\x00\x00\x00\x01\x04\x01\x60\x00\x00\x03\x02\x01\x00\x05\x03\x01\x00\x01\x07\x13\x02\x06_start\x00\x00\x06memory\x02\x00\x0a\x04\x01\x02\x00\x0b"
	harness.WriteFile(t, dir+"/good.wasm", module)
	harness.WriteFile(t, dir+"/text.wasm", "text")
	configure := func(path, content, program string) {
		harness.WriteFile(t, dir+"/sandbox.toml", fmt.Sprintf(
			"sandbox.isolation = 'virtual'\nvirtual.modules.own-tool = {path = %q, sha256 = '%x'}\nruntimes.own.command = [%q, '{file}']", path, sha256.Sum256([]byte(content)), program))
	}
	for complaint, c := range map[string][2]string{"no such file": {"gone.wasm", module}, "SHA-256": {"good.wasm", "other"}, "magic": {"text.wasm", "text"}} {
		configure(c[0], c[1], "own-tool")
		refused(t, dir, dir, []string{"check"}, "virtual.modules.own-tool", complaint)
		refused(t, dir, dir, []string{"doctor"}, "MISSING  module own-tool", complaint)
	}
	configure("good.wasm", module, "own-tool")
	if output := accepted(t, dir, dir, "check"); strings.Contains(output, "warning") {
		t.Errorf("a good module gave:\n%s", output)
	}
	configure("good.wasm", module, "perl")
	harness.Contains(t, accepted(t, dir, dir, "check"), "the virtual shell has no perl")
}

func TestDoctorHasNoOKForWhatIsAbsent(t *testing.T) {
	t.Parallel()
	dir := harness.TempDir(t)
	python := dir + "/versions/3.8.0/bin/python3.8"
	harness.WriteFile(t, python, "")
	if err := os.Chmod(python, 0o755); err != nil {
		t.Fatal(err)
	}
	doctor := harness.Command(t, dir, "doctor")
	doctor.Env = append(append(doctor.Env, onlyBash(t)...), "PYENV_ROOT="+dir)
	output, _ := doctor.CombinedOutput() // it fails for want of a Python
	harness.Contains(t, string(output), "absent   python3.8", "absent   workspace")
	if line := regexp.MustCompile(`(?m)^ok .*\bnot .*`).Find(output); line != nil {
		t.Errorf("doctor says %s", line)
	}
}
