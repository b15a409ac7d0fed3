package client

import (
	"encoding/json"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// snapshot describes all that is below dir: content, and whether a file may be run.
func snapshot(t *testing.T, dir string) map[string]string {
	t.Helper()
	found := map[string]string{}
	must(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, e fs.DirEntry, err error) error {
		if err != nil || e.IsDir() {
			found[name] = "a folder"
			return err
		}
		info, err := os.Stat(filepath.Join(dir, name))
		must(t, err)
		content, err := os.ReadFile(filepath.Join(dir, name))
		found[name] = (info.Mode() & 0o100).String() + string(content)
		return err
	}))
	return found
}

func wantTree(t *testing.T, dir string, want map[string]string) {
	t.Helper()
	if got := snapshot(t, dir); !maps.Equal(got, want) {
		t.Errorf("%s has %.60q, want %.60q", dir, got, want)
	}
}

func TestCopy(t *testing.T) {
	t.Parallel()
	server := startServer(t, "")

	scenario(t, server, "a file, to a name or into a folder", func(t *testing.T, u *user) {
		data := noise(1 << 20)
		harness.WriteFile(t, u.local("a b&c.bin"), data)
		harness.WriteFile(t, u.remote("in/.keep"), "")
		for to, lands := range map[string]string{":": "a b&c.bin", ":in": "in/a b&c.bin", ":named": "named", ":" + u.remote("in/whole"): "in/whole"} {
			u.command("cp", "a b&c.bin", to).exits(0).prints("", "")
			wantFile(t, u.remote(lands), data)
		}
		harness.WriteFile(t, u.local("out/private"), "old")
		must(t, os.Chmod(u.local("out/private"), 0o600))
		must(t, os.Symlink("out/private", u.local("link")))
		for to, lands := range map[string]string{"out": "out/a b&c.bin", "named": "named", "link": "out/private"} {
			u.command("cp", ":in/a b&c.bin", to).exits(0).prints("", "")
			wantFile(t, u.local(lands), data)
		}
		if info, err := os.Stat(u.local("out/private")); err != nil || info.Mode() != 0o600 {
			t.Errorf("the old file's mode was not kept: %v, %v", info, err)
		}
		u.command("cp", ":named", "/dev/stdout").exits(0).prints(data, "")
	})

	scenario(t, server, "a folder, there and back", func(t *testing.T, u *user) {
		for _, name := range []string{".hidden", "a/b/deep", "it's \"é\"\n%20", "-tool"} {
			harness.WriteFile(t, u.local("tree/"+name), name)
		}
		harness.WriteFile(t, u.local("tree/nothing"), "")
		must(t, os.Chmod(u.local("tree/-tool"), 0o755))
		must(t, os.Mkdir(u.local("tree/a/empty"), 0o755))
		must(t, os.Symlink("a/b/deep", u.local("tree/link")))
		want := snapshot(t, u.local("tree"))

		for _, lands := range []string{"copy", "copy/tree"} { // the second time, the folder is there
			u.command("cp", "-r", "tree", ":copy").exits(0)
			wantTree(t, u.remote(lands), want)
		}
		for _, lands := range []string{"back", "back/tree"} {
			u.command("cp", "-r", ":copy/tree/", "back").exits(0)
			wantTree(t, u.local(lands), want)
		}
		must(t, os.Mkdir(u.local("flat"), 0o755))
		u.command("cp", "-r", ":copy/tree/.", "flat").exits(0)
		wantTree(t, u.local("flat"), want)
	})

	scenario(t, server, "refusals", func(t *testing.T, u *user) {
		harness.WriteFile(t, u.local("dir/file"), "")
		harness.WriteFile(t, u.remote("dir/file"), "")
		u.command("cp", "dir/file", "other").fails("exactly one")
		u.command("cp", "dir", ":x").fails("add -r")
		u.command("cp", ":dir", "x").fails("add -r")
		u.command("cp", ":absent", "x").fails("the sandbox has no absent")
		u.command("cp", "absent", ":x").fails("no such file")
		u.command("cp", "dir/file", ":absent/").fails("no folder")
		u.command("cp", "dir/file", ":dir/file/below").fails("not a directory")
		u.command("cp", "-r", ":dir", "dir/file").fails("over the file")
		harness.WriteFile(t, u.remote("taken/file/.keep"), "")
		u.command("cp", "dir/file", ":taken").fails("over the folder")
		must(t, syscall.Mkfifo(u.local("pipe"), 0o600))
		u.command("cp", "pipe", ":x").fails("not a regular file")
		must(t, os.Symlink(".", u.local("dir/loop")))
		must(t, os.Symlink(".", u.remote("dir/loop")))
		u.command("cp", "-r", "dir", ":x").fails("links to a folder that holds it")
		u.command("cp", "-r", ":dir", "x").fails("links to a folder that holds it")
	})

	scenario(t, server, "a large file, with a bar and in flat memory", func(t *testing.T, u *user) {
		const size = 160 << 20
		harness.WriteFile(t, u.local("large"), "")
		must(t, os.Truncate(u.local("large"), size))
		bar := regexp.MustCompile(`100% \[=+\] 160 MiB of 160 MiB, [\d.]+ \w+/s  large`)
		for _, args := range [][]string{{"cp", "large", ":large"}, {"cp", ":large", "back"}} {
			tty := u.onTerminal(args...)
			tty.exits(0)
			tty.await("\n")
			if !bar.MatchString(tty.stdout.String()) {
				t.Errorf("%q drew %q", args, &tty.stdout)
			}
			peak := tty.ProcessState.SysUsage().(*syscall.Rusage).Maxrss
			if runtime.GOOS == "linux" {
				peak <<= 10
			}
			if peak >= size {
				t.Errorf("%q took %d MiB of memory", args, peak>>20)
			}
		}
		if info, err := os.Stat(u.local("back")); err != nil || info.Size() != size {
			t.Errorf("what came back is %v, %v", info, err)
		}
	})

	scenario(t, server, "a broken or interrupted download leaves the old file", func(t *testing.T, u *user) {
		harness.WriteFile(t, u.remote("breaks"), "new")
		harness.WriteFile(t, u.remote("stalls"), "new")
		harness.WriteFile(t, u.local("kept"), "old")
		want := snapshot(t, u.dir)
		u.through(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			if r.URL.Path != "/v1/file/download" {
				server.ServeHTTP(w, r)
				return
			}
			w.Header().Set("Content-Length", "3")
			_, _ = io.WriteString(w, "n")
			_ = http.NewResponseController(w).Flush()
			if r.URL.Query().Get("path") == "stalls" {
				<-r.Context().Done()
			}
		})
		u.command("cp", ":breaks", "kept").fails("broke off")
		wantTree(t, u.dir, want)
		tty := u.onTerminal("cp", ":stalls", "kept")
		tty.await("1 B of 3 B")
		tty.press("\x03")
		tty.exits(130)
		wantTree(t, u.dir, want)
	})

	scenario(t, server, "listed names stay in the destination", func(t *testing.T, u *user) {
		harness.WriteFile(t, u.remote("served/sub/file"), "new")
		harness.WriteFile(t, u.local("outside/file"), "old")
		must(t, os.MkdirAll(u.local("into/served"), 0o755))
		must(t, os.Symlink("../../outside", u.local("into/served/sub")))
		u.command("cp", "-r", ":served", "into").fails("escapes")

		for _, name := range []string{"../../outside/file", u.local("outside/file"), "..", ""} {
			u.through(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
				if strings.HasSuffix(r.URL.Path, "/list") {
					_ = json.NewEncoder(w).Encode(harness.J{"success": true, "data": harness.J{"files": []harness.J{{"name": name}}}})
				}
			})
			u.command("cp", "-r", ":served", "into").fails("not a file's name")
		}
		wantFile(t, u.local("outside/file"), "old")
	})
}
