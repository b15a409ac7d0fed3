package layer

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// header reads "name/", "name -> symlink", "name => hard link" and "name".
func header(member string) *tar.Header {
	h := &tar.Header{Name: member, Mode: 0o644, Uid: os.Geteuid(), Gid: os.Getegid(), Typeflag: tar.TypeReg}
	if name, target, ok := strings.Cut(member, " -> "); ok {
		h.Typeflag, h.Name, h.Linkname = tar.TypeSymlink, name, target
	} else if name, target, ok := strings.Cut(member, " => "); ok {
		h.Typeflag, h.Name, h.Linkname = tar.TypeLink, name, target
	} else if strings.HasSuffix(member, "/") {
		h.Typeflag, h.Mode = tar.TypeDir, 0o755
	}
	return h
}

// tarOf takes headers, and members as [header] reads them. A file holds its name.
func tarOf(t *testing.T, members ...any) []byte {
	t.Helper()
	var packed bytes.Buffer
	w := tar.NewWriter(&packed)
	for _, member := range members {
		h, ok := member.(*tar.Header)
		if !ok {
			h = header(fmt.Sprint(member))
		}
		if h.Typeflag == tar.TypeReg {
			h.Size = int64(len(h.Name))
		}
		check(t, w.WriteHeader(h))
		_, err := io.WriteString(w, h.Name[:h.Size])
		check(t, err)
	}
	check(t, w.Close())
	return packed.Bytes()
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func streamOf(t *testing.T, data []byte) *os.File {
	t.Helper()
	name := filepath.Join(t.TempDir(), "stream")
	check(t, os.WriteFile(name, data, 0o600))
	f, err := os.OpenFile(name, os.O_RDWR, 0)
	check(t, err)
	t.Cleanup(func() { _ = f.Close() })
	return f
}

// unpackInto runs an Unpack job, and returns its folder, which has a parent of its own.
func unpackInto(t *testing.T, job Job, archive []byte) (string, Result, error) {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "layer")
	check(t, os.Mkdir(dir, 0o755))
	job.Kind, job.Target, job.Stream = Unpack, open(t, dir), FD(streamOf(t, archive).Fd())
	t.Cleanup(func() { _ = empty(int(job.Target)) })
	result, err := job.Run()
	return dir, result, err
}

// stackOf unpacks layers over one another, and returns the folder of the last.
func stackOf(t *testing.T, layers ...[]any) (view View, top string) {
	t.Helper()
	for _, members := range layers {
		dir, _, err := unpackInto(t, Job{Source: view}, tarOf(t, members...))
		check(t, err)
		view.Layers, top = slices.Insert(view.Layers, 0, open(t, dir)), dir
	}
	return view, top
}

// listed returns a view's names as an export has them.
func listed(t *testing.T, view View) string {
	t.Helper()
	out := streamOf(t, nil)
	_, err := (&Job{Kind: Export, Source: view, Target: FD(out.Fd())}).Run()
	check(t, err)
	plain, err := gzip.NewReader(io.NewSectionReader(out, 0, 1<<30))
	check(t, err)
	var names []string
	for archive := tar.NewReader(plain); ; {
		h, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return strings.Join(names[1:], " ")
		}
		check(t, err)
		names = append(names, h.Name+map[byte]string{tar.TypeSymlink: "->", tar.TypeLink: "=>"}[h.Typeflag]+h.Linkname)
	}
}

func TestLayersUnpackAsBuildersWriteThem(t *testing.T) {
	long := strings.Repeat("n", 255)
	device := &tar.Header{Name: "d/a", Typeflag: tar.TypeChar, Devmajor: 1, Devminor: 3}
	base := []any{"d/", "d/a", "d/sub/b", "f", "lib -> d/sub"}
	for name, c := range map[string]struct {
		members []any
		want    string
	}{
		"nothing":                    {nil, "d/ d/a d/sub/ d/sub/b f lib->d/sub"},
		"dots and absolute names":    {[]any{"./", "/", "./x", "/y", "d/../z", ".wh.d", ".wh.lib"}, "f x y z"},
		"repeated members":           {[]any{"x", "x/", "x/in", "x/", "y/", "y/in", "y", "y => y", ".wh.d", ".wh.lib"}, "f x/ x/in y"},
		"a file for a folder":        {[]any{"d", "d/.wh.a", "f/", "f/in"}, "d f/ f/in lib->d/sub"},
		"a file, then a folder":      {[]any{"d", "d/", "d/new"}, "d/ d/new f lib->d/sub"},
		"a symlink for a folder":     {[]any{"d -> /", "d/.wh.f"}, "d->/ f lib->d/sub"},
		"whiteouts before content":   {[]any{".wh.d", ".wh.f", "d/new", "f"}, "d/ d/new f lib->d/sub"},
		"whiteouts after content":    {[]any{"d/sub/new", "f", ".wh.d", ".wh.f"}, "d/ d/sub/ d/sub/new f lib->d/sub"},
		"opaque after content":       {[]any{"d/sub/new", "d/.wh..wh..opq"}, "d/ d/sub/ d/sub/new f lib->d/sub"},
		"an opaque top":              {[]any{"d/new", ".wh..wh..opq"}, "d/ d/new"},
		"below its own symlink":      {[]any{"x -> /d/../d", "x/new", "up -> ../../..", "up/top"}, "d/ d/a d/new d/sub/ d/sub/b f lib->d/sub top up->../../.. x->/d/../d"},
		"below a lower symlink":      {[]any{"lib/new"}, "d/ d/a d/sub/ d/sub/b d/sub/new f lib->d/sub"},
		"a folder for a symlink":     {[]any{"lib/", "lib/new", ".wh.d"}, "f lib/ lib/new"},
		"hard links":                 {[]any{"x", "y => ./x", "z => /lib/b"}, "d/ d/a d/sub/ d/sub/b f lib->d/sub x y=>x z=>d/sub/b"},
		"devices and links to those": {[]any{device, "f => d/a"}, "d/ d/sub/ d/sub/b lib->d/sub"},
		"long names":                 {[]any{".wh..wh..opq", long + "/" + long}, long + "/ " + long + "/" + long},
	} {
		t.Run(name, func(t *testing.T) {
			view, _ := stackOf(t, base, c.members)
			if got := listed(t, view); got != c.want {
				t.Errorf("got %s, want %s", got, c.want)
			}
		})
	}
}

func TestAWhiteoutThatHidesNothingLeavesNoMark(t *testing.T) {
	_, top := stackOf(t, []any{"d/a"}, []any{"d/.wh.a", "d/.wh..wh..opq", "e/.wh.none"})
	if marks, err := filepath.Glob(top + "/*/*"); len(marks) > 0 || err != nil {
		t.Errorf("it has %v: %v", marks, err)
	}
}

func TestUnpackKeepsOwnersAndModesOrDropsSetID(t *testing.T) {
	with := func(member string, mode int64, uid, gid int) *tar.Header {
		h := header(member)
		h.Mode, h.Uid, h.Gid = mode, uid, gid
		return h
	}
	_, top := stackOf(t, []any{with("tmp/", 0o1777, 7, 8)},
		[]any{"tmp/x", with("locked/", 0, 0, 0), "locked/in", with("read/", 0o555, 0, 0), "read/in", with("su", 0o6755, 5, 6), with("far", 0o6755, 100000, 100000)})
	want := map[string]string{"tmp": "1777 7:8", "locked": "0 0:0", "read": "555 0:0", "su": "6755 5:6", "far": "755 65534:65534"}
	if os.Geteuid() != 0 {
		own := fmt.Sprintf(" %d:%d", os.Geteuid(), os.Getegid())
		want = map[string]string{"tmp": "1777" + own, "locked": "0" + own, "read": "555" + own, "su": "755" + own, "far": "755" + own}
	}
	for name, want := range want {
		var stat unix.Stat_t
		check(t, unix.Lstat(filepath.Join(top, name), &stat))
		if got := fmt.Sprintf("%o %d:%d", stat.Mode&0o7777, stat.Uid, stat.Gid); got != want {
			t.Errorf("%s is %s, want %s", name, got, want)
		}
	}
}

func TestAHostileLayerStaysInItsFolder(t *testing.T) {
	outside := t.TempDir()
	check(t, os.WriteFile(outside+"/secret", []byte("kept"), 0o600))
	for _, members := range [][]any{
		{"../out"}, {"/../out"}, {"a/../../out"}, {"x => ../out"}, {"x => " + outside + "/secret"}, {".wh.."}, {"a/.wh..."},
		{"l -> " + outside, "x => l/secret"}, {"a -> b", "b -> a", "a/x"}, {"f", "f/x"}, {"d/", "x => d"}, {strings.Repeat("d/", maxDepth+2)},
	} {
		if _, _, err := unpackInto(t, Job{}, tarOf(t, members...)); !errors.Is(err, unix.EINVAL) {
			t.Errorf("%.80q gives %v", members, err)
		}
	}
	marked := header("marked/")
	marked.PAXRecords = map[string]string{xattrRecord + "user.kept": "1"}
	for _, name := range []string{"user.overlay.redirect", "user.overlay.metacopy", "user.overlay.opaque", "trusted.overlay.redirect"} {
		marked.PAXRecords[xattrRecord+name] = "y"
	}
	_, top := stackOf(t, []any{"low -> " + outside}, []any{
		marked, "low/secret", "low/.wh.secret", "up -> ..", "up/out", "s -> " + outside + "/secret", "hard => s", "s", "hard", "dir/", "dir -> " + outside,
	})
	if names, err := readSized(func(buf []byte) (int, error) { return unix.Listxattr(top+"/marked", buf) }); names != "user.kept\x00" {
		t.Errorf("the folder has the attributes %q: %v", names, err)
	}
	for _, dir := range []string{outside, filepath.Dir(top)} {
		if entries, err := os.ReadDir(dir); len(entries) != 1 {
			t.Errorf("%s has %v: %v", dir, entries, err)
		}
	}
	if data, err := os.ReadFile(outside + "/secret"); string(data) != "kept" {
		t.Errorf("the file outside holds %q: %v", data, err)
	}
}

func TestUnpackStopsAtItsLimit(t *testing.T) {
	const limit = 64 * minCost
	for name, archive := range map[string][]byte{
		"entries":          tarOf(t, slices.Repeat([]any{"same"}, 65)...),
		"whiteouts":        tarOf(t, slices.Repeat([]any{".wh.x"}, 65)...),
		"unlisted parents": tarOf(t, strings.Repeat("d/", 65)+"f"),
	} {
		if _, _, err := unpackInto(t, Job{Limit: limit}, archive); !errors.Is(err, unix.EFBIG) {
			t.Errorf("%s: %v", name, err)
		}
	}
	for size, want := range map[int64]error{2 * limit: nil, 1 << 40: unix.EFBIG} {
		dir, out := t.TempDir(), streamOf(t, nil)
		check(t, errors.Join(os.WriteFile(dir+"/holes", []byte("x"), 0o600), os.Truncate(dir+"/holes", size)))
		_, err := (&Job{Kind: Export, Source: View{Layers: []FD{open(t, dir)}}, Target: FD(out.Fd())}).Run()
		check(t, err)
		plain, err := gzip.NewReader(io.NewSectionReader(out, 0, 1<<30))
		check(t, err)
		archive, err := io.ReadAll(plain)
		check(t, err)
		if _, result, err := unpackInto(t, Job{Limit: limit}, archive); !errors.Is(err, want) || result.Bytes > limit {
			t.Errorf("a sparse file of %d bytes takes %d: %v", size, result.Bytes, err)
		}
	}
}

func TestATarWithNoEndNeedsADigest(t *testing.T) {
	archive := tarOf(t, "file")
	archive = archive[:len(archive)-2*tarBlock]
	for digested, want := range map[bool]error{true: nil, false: unix.EINVAL} {
		if _, _, err := unpackInto(t, Job{Digested: digested}, archive); !errors.Is(err, want) {
			t.Errorf("with a digest %v: %v", digested, err)
		}
	}
}
