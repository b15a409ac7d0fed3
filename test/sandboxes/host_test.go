package sandboxes_test

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

// These tests are about what a sandbox sees of the host.

func writeWithMode(t *testing.T, name, text string, mode fs.FileMode) {
	t.Helper()
	harness.WriteFile(t, name, text)
	chmod(t, name, mode)
}

func chmod(t *testing.T, name string, mode fs.FileMode) {
	t.Helper()
	if err := os.Chmod(name, mode); err != nil {
		t.Fatal(err)
	}
}

// replace gives a file new content as an editor does, by a rename.
func replace(t *testing.T, name, text string, mode fs.FileMode) {
	t.Helper()
	writeWithMode(t, name+".new", text, mode)
	if err := os.Rename(name+".new", name); err != nil {
		t.Fatal(err)
	}
}

// inOwnMounts runs the test again in a new mount namespace, where copies lie over /etc and
// /opt. There it returns the folder that holds the copies, and in the first run "".
func inOwnMounts(t *testing.T) string {
	t.Helper()
	const variable = "SANDHOST_TEST_COPIES"
	if copies := os.Getenv(variable); copies != "" {
		return copies
	}
	harness.NeedNamespaces(t)
	harness.Need(t, "unshare")
	flags, copies := "-m", harness.TempDir(t)
	if os.Geteuid() != 0 {
		flags = "-rm"
	}
	const script = `mkdir -m 755 "$0/opt"; cp -RP --preserve=mode /etc "$0/etc" 2>/dev/null
		mount --bind "$0/etc" /etc && mount --bind "$0/opt" /opt && exec "$@"`
	cmd := exec.Command("unshare", flags, "--propagation", "private", "sh", "-c", script, copies, os.Args[0], "-test.run", "^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), variable+"="+copies)
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, output)
	}
	return ""
}

func TestTheHostsSystemChangesUnderASandbox(t *testing.T) {
	t.Parallel()
	copies := inOwnMounts(t)
	if copies == "" {
		return
	}
	secrets := []string{"etc/secret", "etc/deep/er/secret", "opt/secret", "opt/closed/open"}
	for _, name := range secrets[:3] {
		writeWithMode(t, filepath.Join(copies, name), "hidden", 0o600)
	}
	writeWithMode(t, copies+"/opt/closed/open", "hidden", 0o644)
	chmod(t, copies+"/opt/closed", 0o700)
	writeWithMode(t, copies+"/etc/server/sandbox.toml", "# hidden", 0o644)
	writeWithMode(t, copies+"/etc/public", "one", 0o644)
	b := create(t, start(t, harness.Options{NoRace: true, Args: []string{"--config", "/etc/server/sandbox.toml"}}), J{})
	const look = "cat /etc/{passwd,group,hosts,hostname,secret,deep/er/secret,server/sandbox.toml} /opt/{secret,closed/open} 2>/dev/null"
	before := b.exec(t, look).Text("data.stdout")
	b.prints(t, "0", look+" | grep -c hidden")

	// This process runs on, so nothing is mounted anew for it.
	b.background(t, "touch ready; until [ -e go ]; do "+look+" | grep hidden; done >leaked; touch end")
	for _, name := range []string{"passwd", "group", "hosts", "hostname", "server/sandbox.toml"} {
		replace(t, filepath.Join(copies, "etc", name), "# hidden\n", 0o644)
	}
	for _, name := range secrets[:3] {
		replace(t, filepath.Join(copies, name), "hidden", 0o600)
	}
	replace(t, copies+"/etc/public", "two", 0o644)
	writeWithMode(t, copies+"/etc/added", " three", 0o644)
	b.exec(t, look).OK(J{"stdout": before})
	b.prints(t, "two three", "cat /etc/public /etc/added")
	b.prints(t, "", "touch go; until [ -e end ]; do sleep 0.02; done; cat leaked")
	for _, name := range secrets {
		if r := b.Post(t, b.api("/v1/file/read"), J{"file": "/" + name}); r.Text("data.content") != "" {
			t.Errorf("the file API read %s", r.Body)
		}
	}

	chmod(t, copies+"/etc/public", 0o600)
	writeWithMode(t, copies+"/etc/deep/later", "hidden", 0o600)
	harness.Eventually(t, "new secrets are hidden", func() bool { return b.exec(t, "cat /etc/public /etc/deep/later").Text("data.stdout") == "" })
}

func TestAMountShowsNoPrivateFile(t *testing.T) {
	t.Parallel()
	shown := harness.TempDir(t)
	writeWithMode(t, shown+"/open", "open", 0o644)
	writeWithMode(t, shown+"/a/b/key", "hidden", 0o640)
	for i := range 1100 {
		writeWithMode(t, fmt.Sprintf("%s/a/many/%d", shown, i), "hidden", 0o600)
	}
	writeWithMode(t, shown+"/a/open", "open", 0o644)
	b := create(t, start(t, harness.Options{NoRace: true, Config: fmt.Sprintf("[sandbox]\nmounts = [%q]", shown)}), J{})
	b.prints(t, "openopen", "find %s -type f -exec cat {} + 2>/dev/null", shown)
}

func TestALoginShellFindsTheSamePrograms(t *testing.T) {
	t.Parallel()
	b := create(t, start(t, harness.Options{NoRace: true}), J{"files": []J{{"path": "/home/user/.local/bin/installed", "content": "#!/bin/sh", "executable": true}}})
	const find = `'sh -c "command -v python3; command -v node; command -v installed"'`
	want := b.runs(t, "sh -c %s", find).Text("data.stdout")
	for _, shell := range []string{"bash", "sh", "zsh", "fish"} {
		t.Run(shell, func(t *testing.T) {
			harness.Need(t, shell)
			b.exec(t, "%s -l -c %s", shell, find).OK(J{"stdout": want, "stderr": ""})
		})
	}
	t.Run("in a root filesystem", func(t *testing.T) {
		harness.Need(t, "ldd")
		root := harness.TempDir(t)
		const build = `cd "$0"; mkdir -p bin etc/profile.d; cp /bin/bash bin; ldd /bin/bash | grep -o '/[^ ]*' | xargs cp --parents -t .
			echo 'PATH=/bin; for f in /etc/profile.d/*.sh; do . $f; done' >etc/profile`
		if output, err := exec.Command("bash", "-ec", build, root).CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, output)
		}
		s := start(t, harness.Options{NoRace: true, Config: fmt.Sprintf("[templates.own]\nrootfs = %q", root)})
		own := create(t, s, J{"template": "own", "files": []J{{"path": "/home/user/.local/bin/installed", "content": "echo runs", "executable": true}}})
		own.fork(t).prints(t, "runs", "bash -lc installed")
	})
	t.Run("unconfined", func(t *testing.T) {
		tools := harness.TempDir(t)
		writeWithMode(t, tools+"/ls", "#!/bin/sh\necho mine", 0o755)
		s := harness.Start(t, harness.Options{NoRace: true, Isolation: harness.None, Env: []string{"PATH=" + tools + ":" + os.Getenv("PATH")}})
		s.Post(t, "/v1/bash/exec", J{"command": "bash -lc ls"}).OK(J{"stdout": "mine\n"})
	})
}

func TestToolchainsInTheServersHomeRun(t *testing.T) {
	t.Parallel()
	home := harness.TempDir(t)
	writeWithMode(t, home+"/.tool/bin/tool", `#!/bin/sh`+"\n"+`cat "${0%/*}/../lib/code"`, 0o755)
	writeWithMode(t, home+"/.tool/lib/code", "runs", 0o644)
	for _, name := range []string{".tool/credentials.toml", ".cargo/credentials.toml", ".local/share/keys", ".local/bin/script"} {
		writeWithMode(t, filepath.Join(home, name), "hidden", 0o755)
	}
	harness.CopyFile(t, "/bin/echo", home+"/.local/bin/compiled")
	chmod(t, home+"/.local/bin/compiled", 0o755)
	env := []string{"HOME=" + home, "PATH=" + home + "/.tool/bin:" + home + "/.local/bin:" + home + "/.cargo/bin:/usr/bin:/bin"}
	rustup, _ := exec.LookPath("rustup")
	toolchains := cmp.Or(os.Getenv("RUSTUP_HOME"), filepath.Join(filepath.Dir(rustup), "../../.rustup"))
	_, noRust := os.Stat(filepath.Join(toolchains, "toolchains"))
	if noRust == nil {
		const install = `mkdir "$0/.cargo/bin" && cp "$1" "$0/.cargo/bin" && ln -s rustup "$0/.cargo/bin/cargo" && ln -s rustup "$0/.cargo/bin/rustc" && ln -s "$2" "$0/.rustup"`
		if output, err := exec.Command("sh", "-c", install, home, rustup, toolchains).CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, output)
		}
	}
	b := create(t, start(t, harness.Options{NoRace: true, Env: env}), J{})
	b.prints(t, "runs", "tool; compiled")
	b.prints(t, "", "cd %s; cat .tool/credentials.toml .cargo/credentials.toml .local/share/keys .local/bin/script", home)
	t.Run("cargo", func(t *testing.T) {
		if noRust != nil {
			harness.Missing(t, "a toolchain of rustup's: %v", noRust)
		}
		b.prints(t, "Hello, world!", "cargo new -q --vcs none hello && cd hello && cargo run -q --offline")
	})
}

func TestFoldersInASetgidWorkspaceCanBeChanged(t *testing.T) {
	t.Parallel()
	project := harness.TempDir(t)
	chmod(t, project, 0o775|fs.ModeSetgid)
	b := defaultBox(start(t, harness.Options{NoRace: true, Args: []string{"--workspace", project}}))
	b.prints(t, "2755 2755 2700", "mkdir -p n/sub; touch n/sub/f; chmod 755 n && chmod -R go= $PWD/n/sub && cp -a n m && echo $(stat -c %%a n m m/sub)")
	b.prints(t, "2755", "tar cf /tmp/n.tar n && rm -r n && tar xpf /tmp/n.tar && stat -c %%a n")
	b.cannot(t, "chmod g+s m/sub/f", "ln -s m/sub/f link; chmod u+s link", "chmod g+s missing")
	harness.Need(t, "python3")
	b.runs(t, `python3 -c 'import os, shutil; shutil.copytree("m", "o"); os.fchmod(os.open("o", os.O_RDONLY), 0o2770)'`)
	b.cannot(t, `python3 -c 'import os; os.fchmod(os.open("m/sub/f", os.O_RDONLY), 0o2770)'`)
}
