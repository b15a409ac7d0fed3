package filecmd_test

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/cmdtest"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/filecmd"
)

// zipOf takes names and contents in turn. A content that starts with "->" makes a symlink.
func zipOf(t *testing.T, members ...string) string {
	t.Helper()
	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	for i := 0; i < len(members); i += 2 {
		h := &zip.FileHeader{Name: members[i], Modified: cmdtest.Epoch(), Method: uint16(8 * min(len(members[i+1])/100, 1))}
		content, link := strings.CutPrefix(members[i+1], "->")
		if h.SetMode(0o750); link {
			h.SetMode(fs.ModeSymlink | 0o777)
		}
		member, err := w.CreateHeader(h)
		must(t, err)
		_, err = member.Write([]byte(content))
		must(t, err)
	}
	must(t, w.Close())
	return archive.String()
}

func TestUnzip(t *testing.T) {
	archive := zipOf(t, "d/", "", "d/long.txt", strings.Repeat("text\n", 100), "a.txt", "a\n", "e/f/g", "g")
	base := cmdtest.Case{Files: map[string]string{"t.zip": archive, "l.zip": zipOf(t, "l", "->a"), "junk.zip": "junk", "old/a.txt": "old"}}
	compare(t, base, `unzip t.zip | unzip -q t | unzip t.zip -d out | unzip -j t.zip | unzip t.zip *.txt -x d/* | unzip -q t.zip no | unzip -q l.zip
unzip -l t.zip | unzip -qql t.zip | unzip -l t.zip a.txt | unzip -Z1 t.zip | unzip -p t.zip a.txt e/* | unzip -t t.zip | unzip -tq t.zip
unzip -qo t.zip -d old | unzip -qn t.zip -d old | unzip -q t.zip -d old | unzip no.zip | unzip junk.zip`)
}

func TestUnzipStaysInsideAndWithinLimits(t *testing.T) {
	archive := zipOf(t, "../up", "x", "out", "->/tmp", "out/through", "x", "fine", "x")
	got := run(t, cmdtest.Case{Files: map[string]string{"t.zip": archive}}, "unzip -q t.zip -d into")
	for _, escaped := range []string{got.Dir + "/up", "/tmp/through"} {
		if _, err := got.FS.Lstat(escaped); err == nil {
			t.Errorf("%s was written", escaped)
		}
	}
	if got.Code == 0 || got.Read(t, "into/fine") != "x" {
		t.Errorf("got %d %q", got.Code, got.Stderr)
	}
	zeroes := strings.Repeat("\x00", 4<<20)
	bombs := cmdtest.Case{Files: map[string]string{"t.zip": zipOf(t, "big", zeroes), "big.xz": filter(t, zeroes, "xz", "-0")}, Limits: command.Limits{FileBytes: 1 << 20}}
	for _, line := range []string{"unzip t.zip", "unxz big.xz"} {
		got := run(t, bombs, line)
		if _, err := got.FS.Lstat(got.Dir + "/big"); got.Code == 0 || !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%s: got %d %q, and %v", line, got.Code, got.Stderr, err)
		}
	}
}

func TestZipHoldsWhatTheRealOneDoes(t *testing.T) {
	base := sample()
	base.Files["old.zip"] = run(t, cmdtest.Case{Files: map[string]string{"a.txt": "older", "kept": "k"}}, "zip - a.txt kept").Stdout
	delete(base.Symlinks, "broken")
	base.Symlinks["link.zip"] = "old.zip"
	// An archive compares by its sorted names and contents, and the output by all but its percentages.
	// The real zip prints its errors on stdout.
	base.Unordered, base.Normalize = true, func(text string) string {
		start := strings.Index(text, "PK\x03\x04")
		if start < 0 {
			return regexp.MustCompile(`(?m)\(\w+ \d+%\)|^(zip error.*)?\n`).ReplaceAllString(text, "")
		}
		reader, err := zip.NewReader(strings.NewReader(text[start:]), int64(len(text)-start))
		if err != nil {
			return text
		}
		members := map[string]string{}
		for _, f := range reader.File {
			members[f.Name] = fmt.Sprint(f.Mode(), f.CRC32, f.UncompressedSize64)
		}
		return fmt.Sprint(members)
	}
	compare(t, base, `zip new a.txt B.md run | zip -r new.zip d empty | zip -qr new.zip . -x *.txt d/e/* old.zip link.zip | zip -qry new.zip link dlink | zip -rj new.zip d
zip -9rD new.zip ./d -i *.go | zip new.zip d | zip old.zip a.txt B.md | zip -d old.zip kept | zip -q new.zip no | zip -q a.txt B.md
zip -q link.zip B.md | zip -qm new.zip a.txt | zip -qrm new.zip d empty -x *.go`)
}

func TestRealToolsReadWhatWeWrite(t *testing.T) {
	base := sample()
	if got := run(t, base, "xz -k B.md"); filter(t, got.Read(t, "B.md.xz"), "xz", "-d") != base.Files["B.md"] {
		t.Error("xz expands it to another text")
	}
	for _, line := range []string{"tar -cJf t.txz a.txt", "tar -caf t.txz a.txt"} {
		if got := run(t, base, line); filter(t, got.Read(t, "t.txz"), "tar", "-xJO") != base.Files["a.txt"] {
			t.Errorf("%s: tar extracts another text", line)
		}
	}
	if got := run(t, base, "tar -cJf - a.txt"); filter(t, got.Stdout, "tar", "-xJO") != base.Files["a.txt"] {
		t.Error("tar extracts another text")
	}
	name := filepath.Join(t.TempDir(), "t.zip")
	must(t, os.WriteFile(name, []byte(run(t, base, "zip - a.txt B.md").Stdout), 0o600))
	if filter(t, "", "unzip", "-p", name) != base.Files["a.txt"]+base.Files["B.md"] {
		t.Error("unzip extracts another text")
	}
}

func TestXzExpandsAsTheRealOneDoes(t *testing.T) {
	packed := filter(t, strings.Repeat("text\n", 100), "xz")
	base := cmdtest.Case{Stdin: packed, Files: map[string]string{"a.xz": packed, "two.xz": packed + packed, "b.txz": packed, "c.xz": packed, "c": "old", "bad.xz": "plain", "cut.xz": packed[:30]}}
	compare(t, base, "unxz | xz -d a.xz b.txz | xz -dk -T0 a.xz | xzcat a.xz two.xz | unxz c.xz | unxz -f c.xz | unxz bad.xz | unxz cut.xz | xz -t a.xz | xz -t cut.xz | xz no")
}

func TestDd(t *testing.T) {
	base := cmdtest.Case{Stdin: "Hello, world\n", Files: map[string]string{"a": "0123456789abcdef", "b": "ABCDEFGHIJ"}, CompareStderr: true}
	var lines []string
	for operands := range strings.SplitSeq(`bs=5 | if=a bs=1 skip=2 count=4 | if=a of=c bs=4 count=3 | if=a of=b bs=2 seek=1 count=1 | if=a of=b bs=2 seek=1 count=1 conv=notrunc
conv=ucase | conv=lcase,sync bs=8 | if=/dev/zero of=c bs=1K count=2 | if=/dev/zero of=c bs=1 count=0 seek=2K | bs=3 skip=1 | if=a ibs=3 obs=5 | if=a of=/dev/null
if=a bs=4 skip=3 count=5 iflag=skip_bytes,count_bytes | of=b oflag=append conv=notrunc | if=a bs=2x3 count=1 | if=no | of=a conv=excl | bs=x`, "\n") {
		for part := range strings.SplitSeq(operands, " | ") {
			lines = append(lines, "dd status=noxfer "+part)
		}
	}
	cmdtest.Compare(t, filecmd.Commands(), cmdtest.Lines(base, lines...))
}

func TestChownCannotGiveAFileAway(t *testing.T) {
	for line, want := range map[string]string{
		"chown -R user:user d": "", "chown 1000: a.txt": "", "chown -h user broken": "",
		"chown root a.txt": "Operation not permitted", "chown :0 a.txt": "Operation not permitted", "chown ann a.txt": "invalid user", "chown user no": "No such file",
	} {
		if got := run(t, sample(), line); !strings.Contains(got.Stderr, want) || (got.Code == 0) != (want == "") {
			t.Errorf("%s: got %d %q", line, got.Code, got.Stderr)
		}
	}
}

func TestTreeFollowsGitignore(t *testing.T) {
	base := sample()
	maps.Copy(base.Files, map[string]string{".gitignore": "*.md\nempty/\n", "d/.gitignore": "g.go\n"})
	compare(t, base, "tree --gitignore | tree --gitignore -a -L 1")
}
