package virtual_test

import (
	"bufio"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/sandhost/sandhost/test/harness"
)

func site(t *testing.T) string {
	t.Helper()
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "from the site\n") }))
	t.Cleanup(s.Close)
	return s.URL
}

func TestSh(t *testing.T) {
	t.Parallel()
	dir, elsewhere := t.TempDir(), t.TempDir()
	const module = "\x00asm\x01\x00\x00\x00" + "\x01\x04\x01\x60\x00\x00" + "\x03\x02\x01\x00" + "\x05\x03\x01\x00\x01" +
		"\x07\x13\x02\x06_start\x00\x00\x06memory\x02\x00" + "\x0a\x04\x01\x02\x00\x0b" // it does nothing
	for name, text := range map[string]string{
		dir + "/file": "on disk\n", dir + "/sub/run.sh": `echo "$0" "$@"`, dir + "/sandbox.toml": "not read unasked",
		elsewhere + "/far.sh": "echo $1", elsewhere + "/m.wasm": module,
		elsewhere + "/c.toml": fmt.Sprintf("[virtual.sh]\ncommands = 50\n[virtual.modules.noop]\npath = 'm.wasm'\nsha256 = '%x'", sha256.Sum256([]byte(module))),
	} {
		harness.WriteFile(t, name, text)
	}
	for _, c := range []struct {
		args        []string
		stdin, want string
		code        int
	}{
		{[]string{"-c", "pwd; cat file; echo new >file; cat file; rm -r sub; exit 3"}, "", "/home/user/project\non disk\nnew\n", 3},
		{[]string{"-c", "cat - file; echo $0 $1", "name", "one"}, "piped\n", "piped\non disk\nname one\n", 0},
		{[]string{"sub/run.sh", "-e", "b"}, "", "/home/user/project/sub/run.sh -e b\n", 0},
		{[]string{elsewhere + "/far.sh", "far"}, "", "far\n", 0},
		{[]string{"missing.sh"}, "", "missing.sh: no such file", 127},
		{[]string{"-e"}, "echo a\nfalse\necho b\n", "a\n", 1},
		{[]string{"--json", "-c", "echo '<a>'; echo b >&2; exit 4"}, "", `{"stdout":"<a>\n","stderr":"b\n","exitCode":4}` + "\n", 4},
		{[]string{"--root", "sub", "--mount-at", "/src", "--cwd", "/tmp", "-c", "pwd; ls /src"}, "", "/tmp\nrun.sh\n", 0},
		{[]string{"--mount-at", "/", "-c", "cat /file >/dev/null && pwd"}, "", "/\n", 0},
		{[]string{"--cwd", "nowhere", "-c", ":"}, "", "--cwd: there is no folder", 1},
		{[]string{"-c", "curl " + site(t)}, "", "the network is off", 7},
		{[]string{"--config", elsewhere + "/c.toml", "-c", "noop && while :; do :; done"}, "", "virtual.sh.commands", 126},
	} {
		cmd := harness.Command(t, dir, append([]string{"sh"}, c.args...)...)
		cmd.Stdin = strings.NewReader(c.stdin)
		out, _ := cmd.CombinedOutput()
		if whole := strings.HasSuffix(c.want, "\n"); whole && string(out) != c.want || !strings.Contains(string(out), c.want) || cmd.ProcessState.ExitCode() != c.code {
			t.Errorf("%q gave %q and code %d, want %q and %d", c.args, out, cmd.ProcessState.ExitCode(), c.want, c.code)
		}
	}
	if text, _ := os.ReadFile(filepath.Join(dir, "file")); string(text) != "on disk\n" {
		t.Errorf("the file on disk became %q", text)
	}
}

// await reads until a text has come.
func await(t *testing.T, r *bufio.Reader, text string) {
	t.Helper()
	for seen := ""; !strings.HasSuffix(seen, text); {
		b, err := r.ReadByte()
		if seen += string(b); err != nil {
			t.Fatalf("waiting for %q: %v, after %q", text, err, seen)
		}
	}
}

func TestShPassesOnAnInterrupt(t *testing.T) {
	t.Parallel()
	cmd := harness.Command(t, t.TempDir(), "sh", "-c", "trap 'echo tidy' EXIT; echo ready; sleep 20")
	pipe, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	out := bufio.NewReader(pipe)
	await(t, out, "ready\n")
	_ = cmd.Process.Signal(os.Interrupt)
	await(t, out, "tidy\n")
	if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != 130 {
		t.Errorf("it ended with %v", cmd.ProcessState)
	}
}

func TestShOnATerminal(t *testing.T) {
	t.Parallel()
	for flag, fetched := range map[string]string{"--no-network=false": "from the site", "--no-network": "the network is off"} {
		cmd := harness.Command(t, t.TempDir(), "sh", flag)
		keyboard, err := pty.StartWithSize(cmd, &pty.Winsize{Cols: 90, Rows: 30})
		if err != nil {
			t.Fatal(err)
		}
		giveUp := time.AfterFunc(2*time.Minute, func() { _ = cmd.Process.Kill() })
		screen := bufio.NewReader(keyboard)
		for _, step := range [][2]string{
			{"", "~/project$ "},
			{"cho $((COLUMNS + ++n))\x01e\r", "91\r\n"}, {"", "$ "},
			{"\x1b[A\r", "92\r\n"}, {"", "$ "},
			{"echo go$n; sleep 99\r", "go2\r\n"}, {"\x03", "$ "},
			{"echo code$?\r", "code130"}, {"", "$ "},
			{"curl " + site(t) + "\r", fetched}, {"", "$ "},
			{"exit 5\r", "exit"},
		} {
			_, _ = keyboard.WriteString(step[0])
			await(t, screen, step[1])
		}
		if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != 5 {
			t.Errorf("it ended with %v", cmd.ProcessState)
		}
		giveUp.Stop()
		keyboard.Close()
	}
}
