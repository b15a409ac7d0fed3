package filecmd_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"maps"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/cmdtest"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/filecmd"
	"github.com/sandhost/sandhost/workspace"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// filter passes text through a real program.
func filter(t *testing.T, text string, args ...string) string {
	t.Helper()
	if _, err := exec.LookPath(args[0]); err != nil {
		cmdtest.Missing(t, args[0])
	}
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Stdin = strings.NewReader(text)
	out, err := cmd.Output()
	must(t, err)
	return string(out)
}

// archiveOf gives each regular file its name as content, unless it has a size.
func archiveOf(t *testing.T, headers ...tar.Header) string {
	t.Helper()
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, h := range headers {
		content := make([]byte, h.Size)
		if h.Mode, h.ModTime, h.Uname, h.Gname = 0o750, cmdtest.Epoch(), "ann", "staff"; h.Typeflag == 0 && h.Size == 0 && !strings.HasSuffix(h.Name, "/") {
			content, h.Size = []byte(h.Name), int64(len(h.Name))
		}
		must(t, w.WriteHeader(&h))
		_, err := w.Write(content)
		must(t, err)
	}
	must(t, w.Close())
	return archive.String()
}

func run(t *testing.T, c cmdtest.Case, line string) cmdtest.Result {
	t.Helper()
	c.Args = cmdtest.Split(line)
	return cmdtest.Run(t, filecmd.Commands(), c)
}

func TestGzipExpandsAsGNUDoes(t *testing.T) {
	packed := filter(t, strings.Repeat("text\n", 100), "gzip")
	base := cmdtest.Case{Stdin: packed, Files: map[string]string{
		"a.gz": packed, "two.gz": packed + packed, "b.tgz": packed, "c.gz": packed, "c": "old", "bad.gz": "plain", "cut.gz": packed[:20], "tail.gz": packed + "junk", "d/e.gz": packed, "d/f": "",
	}}
	compare(t, base, `gunzip | gunzip a.gz b.tgz | gzip -dk a | zcat a.gz two.gz | gunzip c.gz | gunzip -f c.gz | gunzip c | gunzip bad.gz | gunzip cut.gz | zcat tail.gz | zcat -f bad.gz a.gz
gzip -t a.gz | gzip -t bad.gz | gzip -l a.gz | gzip -l a.gz c.gz | gunzip -r d | gzip d | gzip no | gzip a.gz | gzip c`)
}

func TestGNUExpandsWhatWeCompress(t *testing.T) {
	base := sample()
	got := run(t, base, "gzip -9 B.md")
	if files := got.Files(t); files["B.md"] != "" || filter(t, got.Read(t, "B.md.gz"), "gzip", "-d") != base.Files["B.md"] {
		t.Errorf("gzip gave %+v", got)
	}
	back := got.Then(t, filecmd.Commands(), cmdtest.Case{Args: []string{"gunzip", "B.md.gz"}})
	if !maps.Equal(back.Files(t), run(t, base, "ls").Files(t)) {
		t.Errorf("gunzip gave %+v", back)
	}
	for flag, program := range map[string]string{"-z": "gzip", "--zstd": "zstd"} {
		if filter(t, run(t, base, "tar -c d "+flag).Stdout, program, "-d") != run(t, base, "tar c d").Stdout {
			t.Errorf("tar %s holds something else", flag)
		}
	}
}

func TestTarReadsAsGNUDoes(t *testing.T) {
	archive := archiveOf(t, tar.Header{Name: "p/"}, tar.Header{Name: "p/a.txt"}, tar.Header{Name: "p/q/" + strings.Repeat("n", 120)}, tar.Header{Name: "top"},
		tar.Header{Name: "p/s", Typeflag: tar.TypeSymlink, Linkname: "a.txt"}, tar.Header{Name: "p/h", Typeflag: tar.TypeLink, Linkname: "p/a.txt"})
	base := cmdtest.Case{Stdin: archive, Files: map[string]string{"t.tar": archive, "out/": "", "top": "old", "junk": strings.Repeat("junk", 300), "list": "top\n"}}
	for _, program := range []string{"gzip", "bzip2", "xz", "zstd"} {
		base.Files[program] = filter(t, archive, program)
	}
	compare(t, base, `tar tf t.tar | tar -tvf t.tar | tar t | tar xvf t.tar | tar -xf t.tar -C out | tar -C out -xf - --strip-components=1 | tar -xOf t.tar p/a.txt top | tar -xf t.tar p/q | tar -tf t.tar no top
tar -tf t.tar --wildcards *.txt | tar -tf t.tar --exclude q --exclude=*.txt | tar -xkf t.tar | tar -xf t.tar --skip-old-files | tar -xmpf t.tar | tar -tf t.tar -T list | tar -xzf gzip | tar tf gzip
tar -xjf bzip2 | tar -xJf xz | tar -xf zstd | tar -tf junk | tar -tzf t.tar | tar -tf no | tar -xf t.tar -C no | tar -f t.tar | tar -cxf t.tar | tar -cf n.tar`)
}

func TestTarWritesWhatGNUDoes(t *testing.T) {
	const fixed = "tar --sort=name --owner=0 --group=0 --numeric-owner --mtime=@5 "
	base := sample()
	base.Files["t.tar"] = (archiveOf(t, tar.Header{Name: "top", Format: tar.FormatGNU}) + strings.Repeat("\x00", 10240))[:10240]
	// GNU leaves a header's device numbers blank where ours are 0, which changes its checksum too.
	header := regexp.MustCompile(`(?s)\d{6}\x00 (\d.{100}ustar  \x00.{64}).{16}`)
	base.Normalize = func(text string) string { return header.ReplaceAllString(text, "$1") }
	compare(t, base, strings.ReplaceAll(`@-c a.txt | @-cvf n.tar d link run | @-cf n.tar -C d . | @-cf n.tar -C d e -C .. run | @-cf n.tar --exclude=*.txt --exclude e d | @-chf n.tar link
@-cf n.tar no run | @-cf n.tar --no-recursion d/ | @-cf n.tar --remove-files d/e | @-cf n.tar d/../run | @-rf t.tar run`, "@", fixed))
}

func TestNoMemberLeadsOutOfTheFolder(t *testing.T) {
	for name, headers := range map[string][]tar.Header{
		"dots":      {{Name: "../keep"}},
		"symlink":   {{Name: "s", Typeflag: tar.TypeSymlink, Linkname: ".."}, {Name: "s/keep"}, {Name: "s/new/"}},
		"absolute":  {{Name: "s", Typeflag: tar.TypeSymlink, Linkname: workspace.Home}, {Name: "s/keep"}},
		"hard link": {{Name: "s", Typeflag: tar.TypeSymlink, Linkname: ".."}, {Name: "h", Typeflag: tar.TypeLink, Linkname: "s/keep"}},
	} {
		got := run(t, cmdtest.Case{Stdin: archiveOf(t, headers...), Files: map[string]string{"keep": "kept", "out/": ""}}, "tar -x -C out")
		if files := got.Files(t); got.Code != 2 || !strings.HasSuffix(files["keep"], "links=1 kept") || files["new"] != "" {
			t.Errorf("%s: %d, %q, %q", name, got.Code, got.Stderr, files)
		}
	}
}

func TestBombEndsInALimitErrorAndLosesNothing(t *testing.T) {
	var bomb bytes.Buffer
	w := gzip.NewWriter(&bomb)
	_, err := w.Write([]byte(archiveOf(t, tar.Header{Name: "zeros", Size: 1 << 20})))
	must(t, err)
	must(t, w.Close())
	for _, line := range []string{"gunzip bomb.gz", "tar xf bomb.gz"} {
		got := run(t, cmdtest.Case{Files: map[string]string{"bomb.gz": bomb.String()}, Limits: command.Limits{FileBytes: 100_000}}, line)
		if got.Stopped != nil {
			got.Stderr += got.Stopped.Error()
		}
		if got.Code == 0 || !strings.Contains(got.Stderr, "FileBytes") || len(got.Files(t)) != 2 || got.Read(t, "bomb.gz") != bomb.String() {
			t.Errorf("%s gave %d, %q", line, got.Code, got.Stderr)
		}
	}
}

func TestMoveAcrossMountsKeepsTheSourceUnlessAllIsCopied(t *testing.T) {
	for room, wantCode := range map[int64]int{1000: 0, 8: 1} {
		before := run(t, sample(), "ls")
		want := cmdtest.Result{FS: before.FS, Dir: before.Dir + "/d"}.Files(t)
		var err error
		before.FS, err = workspace.NewMounts(before.FS, map[string]workspace.FS{"/mnt": workspace.NewMemory(workspace.MemoryLimits{Bytes: room})})
		must(t, err)
		got := before.Then(t, filecmd.Commands(), cmdtest.Case{Args: []string{"mv", "d", "/mnt"}})
		_, err = got.FS.Lstat(got.Dir + "/d")
		got.Dir = []string{"/mnt/d", got.Dir + "/d"}[wantCode]
		if got.Code != wantCode || (err == nil) != (wantCode == 1) || !maps.Equal(got.Files(t), want) {
			t.Errorf("with room for %d: %d, %q", room, got.Code, got.Stderr)
		}
	}
}
