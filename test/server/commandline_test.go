package server_test

import (
	"io"
	"os"
	osexec "os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/sandhost/sandhost/test/harness"
)

func succeed(t *testing.T, dir string, args ...string) string {
	t.Helper()
	output, err := harness.Command(t, dir, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("sandhost %q: %v\n%s", args, err, output)
	}
	return string(output)
}

func TestInitWritesTheReferenceAndOverwritesNothing(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	succeed(t, dir, "init")
	if reference := harness.ReadFile(t, harness.Root(), "sandbox.toml"); harness.ReadFile(t, dir, "sandbox.toml") != reference || succeed(t, dir, "init", "--config", "-") != reference {
		t.Error("what it wrote is not the repository's sandbox.toml")
	}
	harness.WriteFile(t, dir+"/sandbox.toml", "# mine")
	output, err := harness.Command(t, dir, "init").CombinedOutput()
	if err == nil || !strings.Contains(string(output), "sandbox.toml exists") || harness.ReadFile(t, dir, "sandbox.toml") != "# mine" {
		t.Errorf("a second init: %v\n%s", err, output)
	}
}

func TestHealthFollowsTheServer(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{Token: "a secret token", Isolation: "virtual", NoRace: true})
	address := "0.0.0.0" + strings.TrimPrefix(s.URL, "http://127.0.0.1")
	succeed(t, s.Dir, "health", "--listen", address)
	// Nothing can listen on port 0, whereas another test may take the port of a stopped server.
	if output, err := s.CLI(t, "health", "--listen", "127.0.0.1:0"); err == nil || !strings.Contains(output, "no server answers") {
		t.Errorf("without a server: %v\n%s", err, output)
	}
}

// Completion is what knows every command and flag.
func TestDocsHaveEveryCommandAndFlag(t *testing.T) {
	t.Parallel()
	dir, docs := t.TempDir(), harness.ReadFile(t, harness.Root(), "docs", "cli.md")
	offers := func(command []string, typed string) (words []string) {
		output, err := harness.Command(t, dir, slices.Concat([]string{"__complete"}, command, []string{typed})...).Output()
		if err != nil {
			t.Fatal(err)
		}
		for line := range strings.Lines(string(output)) {
			// Commands and flags have a description; an argument's values and Cobra's last line have none.
			if word, _, described := strings.Cut(line, "\t"); described {
				words = append(words, word)
			}
		}
		return words
	}
	var flags []string
	var visit func(command []string)
	visit = func(command []string) {
		flags = append(flags, offers(command, "--")...)
		for _, word := range offers(command, "") {
			next := append(slices.Clone(command), word)
			if !regexp.MustCompile("`" + strings.Join(next, " ") + "[` ]").MatchString(docs) {
				t.Errorf("docs/cli.md lacks the command %s", next)
			}
			if word != "help" { // which offers every command again
				visit(next)
			}
		}
	}
	visit(nil)
	documented := regexp.MustCompile(`--[a-z][a-z-]+`).FindAllString(docs, -1)
	for _, flag := range flags {
		if !slices.Contains(documented, flag) {
			t.Errorf("docs/cli.md lacks the flag %s", flag)
		}
	}
	for _, flag := range documented {
		if !slices.Contains(flags, flag) {
			t.Errorf("docs/cli.md has the flag %s, which no command takes", flag)
		}
	}
}

func TestCompletionInRealShells(t *testing.T) {
	t.Parallel()
	// What is typed after "sandhost", and the line that results.
	cases := [][2]string{
		{"plu\tbu\tsome-f\t", "plugin build some-file.toml"},
		{"serve --iso\tv\t--wat\t", "serve --isolation virtual --watch"},
		{"serve --log-format=j\t", "serve --log-format=json"},
		{"check --config some-f\t", "check --config some-file.toml"},
		{"check --config=some-f\t", "check --config=some-file.toml"},
		{"sandbox cr\t--life\t", "sandbox create --lifetime"},
		{"sandbox get some-f\t", "sandbox get some-f"},
		{"completion z\t", "completion zsh"},
	}
	for shell, c := range map[string]struct {
		args  []string
		setup string
	}{
		"bash": {[]string{"--norc", "-i"}, "source <(sandhost completion bash)"},
		"zsh":  {[]string{"-f", "-i"}, "autoload compinit; compinit -u -D; source <(sandhost completion zsh)"},
		"fish": {[]string{"--no-config", "-i"}, "sandhost completion fish | source"},
	} {
		t.Run(shell, func(t *testing.T) {
			t.Parallel()
			harness.Need(t, shell)
			dir, home := t.TempDir(), t.TempDir()
			harness.WriteFile(t, dir+"/some-file.toml", "")
			if err := os.Symlink(harness.Binary(t), home+"/sandhost"); err != nil {
				t.Fatal(err)
			}
			cmd := osexec.Command(shell, c.args...)
			cmd.Dir, cmd.Env = dir, []string{"PATH=" + home + ":" + os.Getenv("PATH"), "HOME=" + home, "TERM=xterm", "LANG=C.UTF-8"}
			terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 24, Cols: 200})
			if err != nil {
				t.Fatal(err)
			}
			defer terminal.Close()
			defer time.AfterFunc(time.Minute, func() { _ = cmd.Process.Kill() }).Stop()
			typed, want := c.setup+"\n", ""
			for _, c := range cases {
				// Ctrl-A goes to the line's start, and Ctrl-E to its end.
				typed, want = typed+"sandhost "+c[0]+"\x01echo \x05 >>lines\n", want+"sandhost "+c[1]+"\n"
			}
			if _, err := io.WriteString(terminal, typed+"exit\n"); err != nil {
				t.Fatal(err)
			}
			screen, _ := io.ReadAll(terminal) // it ends with an error when the shell does
			if err := cmd.Wait(); err != nil {
				t.Fatalf("%v\n%q", err, screen)
			}
			if got := harness.ReadFile(t, dir, "lines"); got != want {
				t.Errorf("got\n%swant\n%s", got, want)
			}
		})
	}
}
