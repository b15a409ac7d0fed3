package sandboxes_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

// manifestOf returns the first member of an export.
func manifestOf(t *testing.T, export string) string {
	t.Helper()
	plain, err := gzip.NewReader(strings.NewReader(export))
	if err != nil {
		t.Fatal(err)
	}
	archive := tar.NewReader(plain)
	if _, err := archive.Next(); err != nil {
		t.Fatal(err)
	}
	text, err := io.ReadAll(archive)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestCopiesOfASandboxWithAnImageKeepOwners(t *testing.T) {
	t.Parallel()
	const prepare = `useradd -u 1234 ann && mkdir -p /srv/data/private /srv/shared && cd /srv && cp /usr/bin/id as-ann && cp /usr/bin/cat reader &&
		echo secret >data/private/file && ln data/private/file data/hard && ln -s file data/private/link && mkfifo data/fifo &&
		chown -hR ann:4321 data as-ann && chmod 700 data/private && chmod 6755 as-ann && chown :ann shared && chmod 3770 shared && python3 -c '
import os, struct
os.setxattr("reader", "security.capability", struct.pack("<5I", 0x02000001, 1 << 1, 0, 0, 0))
os.setxattr("shared", "system.posix_acl_default", struct.pack("<I" + "HHi" * 5, 2, 1, 7, -1, 2, 5, 1234, 4, 7, -1, 16, 7, -1, 32, 0, -1))'`
	const describe = `cd /srv && find . -mindepth 1 -printf '%%p %%M %%U:%%G\n' | sort && [ data/hard -ef data/private/file ] &&
		python3 -c 'import os; print(os.getxattr("shared", "system.posix_acl_default").hex())' &&
		setpriv --reuid 99 --regid 99 --clear-groups sh -c './as-ann -u; ./reader data/private/file; cat data/private/file || echo refused'`
	s := start(t, harness.Options{NoRace: true, Config: "[templates.light]\nisolation = \"virtual\""})
	s.ImportSystem(t, harness.Debian)
	b := create(t, s, J{"image": harness.Debian})
	if b.output(t, "touch /tmp/x; chown 5 /tmp/x; stat -c %%u /tmp/x") != "5" {
		harness.Missing(t, "subordinate ids")
	}
	b.runs(t, prepare)
	want := b.output(t, describe)
	harness.Contains(t, want, "./as-ann -rwsr-sr-x 1234:4321", "./shared drwxrws--T 0:1234", "1234\nsecret\nrefused")
	export := string(s.Get(t, b.record("/export")).Body)
	harness.Contains(t, manifestOf(t, export), `"format":2`, `"image":"sha256:`, `"image_name":"debian`)

	t.Run("forks, snapshots and imports", func(t *testing.T) {
		for _, copied := range []box{b.fork(t).fork(t), create(t, s, J{"snapshot": b.snapshot(t).Text("data.id")}), create(t, s, J{"snapshot": importArchive(t, s, export)})} {
			copied.prints(t, want, describe)
			s.Get(t, copied.record("/changes")).OK(J{"changes": []J{}})
			copied.prints(t, "secret\nmore", "echo more >>/srv/data/hard; cat /srv/data/private/file")
		}
	})
	t.Run("layers that are merged", func(t *testing.T) {
		last := b
		for range 17 {
			next := last.fork(t)
			if last.id != b.id {
				s.Do(t, http.MethodDelete, last.record(""), nil).OK()
			}
			last = next
		}
		last.prints(t, want, describe)
	})
	t.Run("a file of a snapshot stays deleted", func(t *testing.T) {
		deleted := b.fork(t)
		deleted.runs(t, "rm /srv/data/private/link /etc/issue")
		imported := create(t, s, J{"snapshot": importArchive(t, s, string(s.Get(t, deleted.record("/export")).Body))})
		imported.prints(t, "file", "ls /srv/data/private; ls /etc | grep -x issue")
	})
	t.Run("another owner is a change", func(t *testing.T) {
		changed := b.fork(t)
		changed.runs(t, "chown ann /srv/shared /opt")
		s.Get(t, changed.record("/changes")).OK(J{"changes": []J{change("/opt", "modified", "directory", 0), change("/srv/shared", "modified", "directory", 0)}})
	})
	t.Run("a rename keeps them, and needs the right", func(t *testing.T) {
		moved := b.fork(t)
		moved.exec(t, "setpriv --reuid 99 "+rename+"/srv /tmp/srv").Has("data.stderr", "Permission denied")
		moved.prints(t, want, rename+"/srv /moved && "+rename+"/moved /srv && "+describe)
		// A folder of the image, in which a user may not read all.
		moved.runs(t, "chown ann /usr/share && setpriv --reuid 1234 "+rename+"/usr/share/base-files /usr/share/moved")
		moved.prints(t, "0 0", "stat -c %%u /usr/share/moved /usr/share/moved/profile | xargs")
	})
	t.Run("a sandbox with one user is refused them", func(t *testing.T) {
		s.Post(t, b.record("/fork"), J{"template": "light"}).Fails(501, "an image needs isolation")
		s.Post(t, "/v1/sandboxes", J{"snapshot": importArchive(t, s, export), "template": "light"}).Fails(501, "an image needs isolation")
	})
	t.Run("an import waits for its image, and a delete leaves nothing", func(t *testing.T) {
		other := start(t, harness.Options{NoRace: true})
		other.Post(t, "/v1/snapshots/import", export).Fails(422, "debian", "sha256:", "sandhost image import")
		other.ImportSystem(t, harness.Debian)
		imported := importArchive(t, other, export)
		copied := create(t, other, J{"snapshot": imported})
		copied.prints(t, want, describe)
		copied.runs(t, "cp -a /srv /more")
		other.Do(t, http.MethodDelete, "/v1/snapshots/"+imported, nil).OK()
		other.Do(t, http.MethodDelete, copied.record(""), nil).OK()
		if left, _ := filepath.Glob(other.DataDir + "/s[an]*s/s*-*"); len(left) > 0 || strings.Contains(other.Log(), "could not be removed") {
			t.Errorf("%v is left:\n%s", left, other.Log())
		}
	})
}

func TestOnlyAnArchiveOverASystemHasOwners(t *testing.T) {
	t.Parallel()
	archive := func(manifest string) string {
		var packed bytes.Buffer
		w := tar.NewWriter(&packed)
		for _, err := range []error{
			w.WriteHeader(&tar.Header{Name: ".sandhost-snapshot.json", Size: int64(len(manifest))}),
			func() error { _, err := io.WriteString(w, manifest); return err }(),
			w.WriteHeader(&tar.Header{Name: "workspace/private/", Typeflag: tar.TypeDir, Mode: 0o700, Uid: 5, Gid: 5}),
			w.WriteHeader(&tar.Header{Name: "workspace/private/su", Mode: 0o6700, Uid: 5, Gid: 5}),
			w.Close(),
		} {
			if err != nil {
				t.Fatal(err)
			}
		}
		return packed.String()
	}
	s := start(t, harness.Options{NoRace: true})
	s.Post(t, "/v1/snapshots/import", archive(`{"format": 2, "owners": true}`)).Fails(422, `"rooted"`)
	s.Post(t, "/v1/snapshots/import", archive(`{"format": 3}`)).Fails(422, "format 3")
	b := create(t, s, J{"snapshot": importArchive(t, s, archive(`{"format": 1}`))})
	b.prints(t, "700 1000:1000", "stat -c '%%a %%u:%%g' private/su")
	harness.Contains(t, manifestOf(t, string(s.Get(t, b.record("/export")).Body)), `"format":1`)
	harness.Contains(t, harness.ReadFile(t, s.DataDir, "snapshots", b.snapshot(t).Text("data.id"), "snapshot.json"), `"format": 1`)
}
