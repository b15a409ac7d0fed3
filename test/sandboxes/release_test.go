package sandboxes_test

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

// firstRelease holds what the first release stored, and the script that had it do so.
const firstRelease = "testdata/release-1"

func TestWhatTheFirstReleaseStoredOpensWhole(t *testing.T) {
	t.Parallel()
	harness.Need(t, "tar")
	harness.NeedNamespaces(t)
	data, root := t.TempDir(), t.TempDir()
	// Root restores the owners. For a plain user all is that user's, as it would have been.
	unpack := exec.Command("tar", "-xzpf", firstRelease+"/data.tar.gz", "--xattrs", "--xattrs-include=user.*", "--numeric-owner", "-C", data)
	if output, err := unpack.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	for name, text := range map[string]string{"bin/.keep": "", "etc/release": "system\n", "etc/old/file": "old\n", "etc/deleted": "old\n", "etc/kept": "kept\n"} {
		harness.WriteFile(t, filepath.Join(root, name), text)
	}
	const copyPrograms = `for p in bash cat; do f=$(type -P $p); cp $f "$0/bin"; ldd $f | grep -o '/[^ ]*' | xargs cp --parents -t "$0"; done`
	if output, err := exec.Command("bash", "-c", copyPrograms, root).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	s := start(t, harness.Options{
		NoRace: true, Args: []string{"--data-dir", data, "--workspace", filepath.Join(data, "workspace")},
		Config: fmt.Sprintf("[templates.light]\nisolation = \"virtual\"\n[templates.own]\nrootfs = %q", root),
	})
	named := func(name string) box { return box{Server: s, id: name} }
	from := func(snapshot string) box { return create(t, s, J{"snapshot": snapshot}) }
	exportOf := func(b box) string { return string(s.Get(t, b.record("/export")).Body) }

	s.Get(t, "/v1/sandboxes").OK(J{"sandboxes.0.name": "origin", "sandboxes.0.labels.k": "v", "sandboxes.3.name": "rooted", "sandboxes.4": nil})
	s.Get(t, "/v1/snapshots").OK(J{"snapshots.0.name": "first", "snapshots.1.name": "last", "snapshots.2.name": "imported", "snapshots.3": nil})
	defaultBox(s).prints(t, "default default", "echo $(cat file ~/note)")
	named("origin").prints(t, "yes", "echo $KEPT")
	s.Get(t, named("grandchild").record("/changes")).OK(J{"changes": []J{}})

	const (
		describe = `echo $(find * | sort) : $(cat edited link $(find * -name 'new*' | sort) ~/note /tmp/note; tail -c 4 sparse; stat -c %%s sparse; stat -c '%%a %%Y' run; ./run);
			test file -ef hard && test -p fifo || echo but not as they were`
		rest  = "home tmp end 1048580 751 1000000000 runs"
		first = "deleted edited empty fifo file hard link removed removed/old replaced replaced/deep replaced/deep/old run sparse to-folder : 1 linked " + rest
		last  = "edited empty fifo file hard link replaced replaced/new run sparse to-folder to-folder/newer : 1 2 3 linked new newer " + rest
	)
	for _, b := range []box{named("origin"), named("origin").fork(t), from("first")} {
		b.prints(t, first, describe)
	}
	for _, b := range []box{
		named("grandchild"), named("light"), from("last"), from("imported"), from(importArchive(t, s, harness.ReadFile(t, firstRelease, "export.tar.gz"))),
		named("grandchild").fork(t), boxOf(t, s, s.Post(t, named("light").record("/fork"), J{"template": "default"})), from(importArchive(t, s, exportOf(named("grandchild")))),
	} {
		b.prints(t, last, describe)
		b.prints(t, "1 2 3 4", "echo 4 >>edited; echo $(cat edited)")
	}

	rooted := importArchive(t, s, harness.ReadFile(t, firstRelease, "rooted.tar.gz"))
	for _, b := range []box{named("rooted"), named("rooted").fork(t), create(t, s, J{"snapshot": rooted, "template": "own"})} {
		b.prints(t, "changed kept new", "echo $(cat /etc/release /etc/kept /etc/old/*); test -e /etc/deleted && echo and what was deleted")
	}
}
