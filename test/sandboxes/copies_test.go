package sandboxes_test

import (
	"archive/tar"
	"io"
	"io/fs"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func importArchive(t *testing.T, s *harness.Server, archive string) string {
	t.Helper()
	return s.Post(t, "/v1/snapshots/import", archive).OK().Text("data.id")
}

func TestCopiesKeepHolesTimesAttributesAndLinks(t *testing.T) {
	t.Parallel()
	harness.Need(t, "python3", "tar")
	const prepare = `mkdir dir && echo x >file && ln file hard && ln -s file link && ln -P link hardlink && mkfifo -m 666 fifo && truncate -s 200M hole &&
		printf head >sparse && truncate -s 100M sparse && printf middle >>sparse && truncate -s 200M sparse && cp sparse "dir/é$(printf %%0120d 0)" && printf end >>sparse &&
		python3 -c '
import os
for name in "file", "dir", "sparse":
    for key, value in {"user.plain": b"v", "user.a=b%%3D": b"\0\xff\n", "user.empty": b""}.items():
        os.setxattr(name, key, value)' && chmod 400 file && touch -h -d '2001-02-03 04:05:06.789' link fifo dir`
	const describe = `python3 -c '
import glob, os
for name in sorted(glob.glob("**", recursive=True)):
    s = os.lstat(name)
    keys = sorted(os.listxattr(name, follow_symlinks=False))
    print(name, s.st_mode, s.st_mtime_ns, s.st_blocks < 2048, [(key, os.getxattr(name, key)) for key in keys if key.startswith("user.")])
print(os.path.samefile("file", "hard"), os.lstat("link").st_ino == os.lstat("hardlink").st_ino)'; cksum sparse hole dir/*`
	s := start(t, harness.Options{NoRace: true, Config: "[limits]\nupload = \"32 MiB\"\n[templates.light]\nisolation = \"virtual\""})
	b := create(t, s, J{})
	b.runs(t, prepare)
	want := strings.TrimSpace(b.runs(t, describe).Has("data.stdout", "user.empty", "True True").Text("data.stdout"))
	archive := string(s.Get(t, b.record("/export")).Body)
	if len(archive) > 64<<10 {
		t.Errorf("the export has %d bytes", len(archive))
	}
	// A virtual sandbox copies a file up by itself.
	light := boxOf(t, s, s.Post(t, b.record("/fork"), J{"template": "light"}))
	light.runs(t, "chmod u+r sparse dir; : >>sparse")
	for _, copied := range []box{
		b.fork(t), create(t, s, J{"snapshot": importArchive(t, s, archive)}), boxOf(t, s, s.Post(t, light.record("/fork"), J{"template": "default"})),
	} {
		copied.prints(t, want, describe)
	}

	unpack := exec.Command("sh", "-c", "tar xzf - && cd workspace && cksum sparse hole dir/*")
	unpack.Dir, unpack.Stdin = t.TempDir(), strings.NewReader(archive)
	if sums, err := unpack.Output(); err != nil || len(sums) == 0 || !strings.HasSuffix(want+"\n", string(sums)) {
		t.Errorf("tar unpacks %s (%v), want the end of\n%s", sums, err, want)
	}
}

func TestHardLinksStayJoinedInCopies(t *testing.T) {
	t.Parallel()
	s := start(t, harness.Options{NoRace: true, Config: "[templates.light]\nisolation = \"virtual\""})
	origin := create(t, s, J{"files": J{"dir/replaced": ""}}).fork(t)
	origin.runs(t, "rm -r dir; mkdir dir; echo 1 >dir/a; echo beside >dir/other; ln dir/a b")
	for _, b := range []box{
		origin.fork(t), origin.fork(t).fork(t), boxOf(t, s, s.Post(t, origin.record("/fork"), J{"template": "light"})),
		create(t, s, J{"snapshot": importArchive(t, s, string(s.Get(t, origin.record("/export")).Body))}),
	} {
		s.Get(t, b.record("/changes")).OK(J{"changes": []J{}})
		b.Post(t, b.api("/v1/file/replace"), J{"file": "b", "old_str": "1", "new_str": "one"}).OK()
		b.prints(t, "one 2 beside 2", "echo 2 >>b; echo $(cat dir/*; stat -c %%h b)")
	}
	origin.prints(t, "1", "cat b")

	// A tree of links, as a package manager makes, is not copied.
	origin.runs(t, "mkdir store; (cd store; seq 1500 | xargs touch); cp -al store modules")
	fork := origin.fork(t)
	fork.prints(t, "1500", "ls modules | wc -l")
	if copied := fork.snapshot(t).Int("data.copied_bytes"); copied > 0 {
		t.Errorf("a fork has %d bytes of its own", copied)
	}
}

func TestAnImportIsVisibleOrRefused(t *testing.T) {
	t.Parallel()
	s := start(t, harness.Options{NoRace: true, Config: "[templates.light]\nisolation = \"virtual\""})
	of := func(names ...string) string {
		var members []tar.Header
		for _, name := range names {
			members = append(members, tar.Header{Name: name, Mode: 0o755})
		}
		return archiveOf(t, members...)
	}
	for want, archive := range map[string]string{
		"README.md src src/a.py":     of("README.md", "src/", "src/a.py"),
		"bin bin/run tmp tmp/cache":  of("./", "./bin/run", "./tmp/cache"),
		"manifest.json":              of("manifest.json"),
		"empty":                      of("empty/"),
		"a /home/user/b /tmp/c/file": of("workspace/a", "home/user/b", "/tmp/c/file"),
	} {
		create(t, s, J{"snapshot": importArchive(t, s, archive)}).prints(t, want, "echo $(find * | sort) $(ls ~/b /tmp/c/file 2>/dev/null)")
	}

	whole := of("workspace/a", "workspace/"+strings.Repeat("é", 100))
	for _, c := range [][2]string{
		{"docker save", of("manifest.json", "repositories", "0123/layer.tar")},
		{"docker save", of("manifest.json", "0123/layer.tar")},
		{"docker save", of("oci-layout", "index.json", "blobs/sha256/0123")},
		{"/v1/images/import", of("etc/passwd", "usr/bin/env", "tmp/")},
		{"/etc/k", of("workspace/a", "etc/k")},
		{"cut short", whole[:512]},
		{"cut short", whole[:3*512]}, // between a PAX header and its member
		{"cut short", whole[:len(whole)-1024]},
		{"follows its end", whole + whole},
	} {
		s.Post(t, "/v1/snapshots/import?name=bad", c[1]).Fails(422, c[0])
	}

	light := create(t, s, J{"template": "light", "files": J{"/etc/k": "kept"}})
	s.Post(t, light.record("/fork"), J{"template": "default"}).Fails(422, "/etc/k")
	for _, snapshot := range []string{light.snapshot(t).Text("data.id"), importArchive(t, s, string(s.Get(t, light.record("/export")).Body))} {
		s.Post(t, "/v1/sandboxes", J{"snapshot": snapshot, "template": "default"}).Fails(422, "/etc/k")
		create(t, s, J{"snapshot": snapshot, "template": "light"}).prints(t, "kept", "cat /etc/k")
	}
	moved := light.fork(t)
	moved.runs(t, "mv /etc/k .")
	boxOf(t, s, s.Post(t, moved.record("/fork"), J{"template": "default"})).prints(t, "kept", "cat k")
}

// drafts lists the temporary files of writes below some folders.
func drafts(dirs ...string) (found []string) {
	for _, dir := range dirs {
		_ = filepath.WalkDir(dir, func(name string, _ fs.DirEntry, _ error) error {
			if strings.HasPrefix(filepath.Base(name), ".sandhost-") && filepath.Base(filepath.Dir(name)) != "writes" {
				found = append(found, name)
			}
			return nil // an overlay's own folder is closed to all
		})
	}
	return found
}

// stallUpload begins an upload that goes on until end is called, and waits for its draft.
func (b box) stallUpload(t *testing.T, name string, dirs ...string) (end func()) {
	t.Helper()
	const head = "--edge\r\nContent-Disposition: form-data; name="
	rest, client := io.Pipe()
	r := b.Request(t, "POST", b.api("/v1/file/upload"), nil, "Content-Type", "multipart/form-data; boundary=edge")
	begun := head + "path\r\n\r\n" + name + "\r\n" + head + "file; filename=f\r\n\r\n" + strings.Repeat("x", 1<<20)
	r.Body, r.GetBody, r.ContentLength = io.NopCloser(io.MultiReader(strings.NewReader(begun), rest)), nil, -1
	before, done := len(drafts(dirs...)), make(chan struct{})
	go func() {
		defer close(done)
		if response, err := http.DefaultClient.Do(r); err == nil {
			_ = response.Body.Close()
		}
	}()
	harness.Eventually(t, "the upload has begun", func() bool { return len(drafts(dirs...)) > before })
	end = func() {
		client.CloseWithError(io.ErrUnexpectedEOF)
		<-done
	}
	t.Cleanup(end)
	return end
}

func TestNoDraftIsLeftOrCopied(t *testing.T) {
	t.Parallel()
	data, shared := t.TempDir(), harness.TempDir(t)
	opts := harness.Options{NoRace: true, Args: []string{"--data-dir", data, "--workspace", shared}, Config: "[templates.light]\nisolation = \"virtual\""}
	s := start(t, opts)
	none := func(when string) {
		t.Helper()
		if left := drafts(data, shared); len(left) > 0 {
			t.Fatalf("%s, %q is left", when, left)
		}
	}
	boxes := []box{defaultBox(s), create(t, s, J{}), create(t, s, J{}).fork(t), create(t, s, J{"template": "light"})}
	for _, b := range boxes {
		b.runs(t, "echo old >file")
		end := b.stallUpload(t, "file", data, shared)
		b.fork(t).prints(t, "file", "ls -A")
		if changes := string(s.Get(t, b.record("/changes")).OK().Body); strings.Contains(changes, ".sandhost-") {
			t.Errorf("the changes are %s", changes)
		}
		s.Post(t, b.record("/stop"), nil).OK()
		none("after a stop")
		end()
	}

	end := boxes[1].stallUpload(t, "dir/file", data)
	boxes[1].runs(t, "mv dir moved")
	end()
	harness.Eventually(t, "the draft in a moved folder has gone", func() bool { return len(drafts(data)) == 0 })

	for _, b := range boxes {
		b.stallUpload(t, "file", data, shared)
	}
	s.Kill(t)
	s = start(t, opts)
	defaultBox(s).runs(t, "true")
	none("after kill -9")
	for _, b := range boxes {
		b.Server = s
		b.prints(t, "old", "cat file; touch .sandhost-AAAAAAAAAAAA")
		b.fork(t).runs(t, "test -e .sandhost-AAAAAAAAAAAA") // the user's own file
	}
}
