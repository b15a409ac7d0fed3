package dockerfile

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// tarOf takes "folder/", "file", "file=content", "link->target" and "link=>file". Each may end in " MODE UID".
func tarOf(t *testing.T, members ...string) string {
	t.Helper()
	var packed strings.Builder
	w := tar.NewWriter(&packed)
	for _, member := range members {
		h := &tar.Header{Typeflag: tar.TypeReg, Mode: 0o644, ModTime: time.Now(), Format: tar.FormatPAX}
		name, content, _ := strings.Cut(member, "=")
		name, attributes, _ := strings.Cut(name, " ")
		if link, target, ok := strings.Cut(name, "->"); ok {
			name, h.Typeflag, h.Linkname = link, tar.TypeSymlink, target
		} else if target, ok := strings.CutPrefix(content, ">"); ok {
			h.Typeflag, h.Linkname, content = tar.TypeLink, target, ""
		} else if strings.HasSuffix(name, "/") {
			h.Typeflag, h.Mode = tar.TypeDir, 0o755
		}
		_, _ = fmt.Sscanf(attributes, "%o %d", &h.Mode, &h.Uid) // there may be none
		h.Name, h.Size = name, int64(len(content))
		must(t, w.WriteHeader(h))
		_, err := io.WriteString(w, content)
		must(t, err)
	}
	must(t, w.Close())
	return packed.String()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newTestSpool(t *testing.T, limit int64) *spool {
	t.Helper()
	s, err := newSpool(t.TempDir(), limit, func(int64) error { return nil })
	must(t, err)
	t.Cleanup(func() { _ = s.file.Close() })
	return s
}

// compileText returns the last stage of a Dockerfile. Every image has the configuration base.
func compileText(text string, base v1.Config, buildArgs map[string]string) (*program, error) {
	f, err := parse([]byte(text))
	if err != nil {
		return nil, err
	}
	o, err := f.outline("", buildArgs)
	if err != nil {
		return nil, err
	}
	programs, err := o.compile(func(string) v1.Config { return base }, buildArgs)
	return programs[o.needed[len(o.needed)-1]], err
}

// planCopy returns the draft of a Dockerfile's last instruction, over a small system.
func planCopy(t *testing.T, instructions string, context ...string) (*draft, error) {
	t.Helper()
	b := &builder{spool: newTestSpool(t, 1<<20)}
	system, err := readArchive(t.Context(), strings.NewReader(tarOf(t,
		"bin->usr/bin", "usr/bin/sh", "tmp/ 1777", "home/app/ 700 7", "etc/passwd=app:x:7:8::/home/app:/bin/sh", "etc/group=staff:x:50:", "etc/alias->/etc/real",
	)), b.spool)
	must(t, err)
	files, text, err := openContext(t.Context(), strings.NewReader(tarOf(t, append(context, "Dockerfile=FROM x\n"+instructions)...)), "Dockerfile", b.spool)
	if err != nil {
		return nil, err
	}
	p, err := compileText(string(text), v1.Config{}, nil)
	if err != nil {
		return nil, err
	}
	return p.steps[len(p.steps)-1].action.(*copyFiles).plan(t.Context(), b, files, system)
}

func describe(d *draft) string {
	var lines []string
	_ = d.each(func(name string, n *node, link string) error {
		switch {
		case n.kind == tar.TypeSymlink:
			name += "->" + n.target
		case link != "":
			name += "=>" + link
		case n.isFolder():
			name += "/"
		}
		if usual := map[bool]int64{true: 0o755, false: 0o644}[n.isFolder()]; n.mode != usual {
			name += fmt.Sprintf("(%o)", n.mode)
		}
		if n.uid != 0 || n.gid != 0 {
			name += fmt.Sprintf("[%d:%d]", n.uid, n.gid)
		}
		lines = append(lines, name)
		return nil
	})
	return strings.Join(lines, " ")
}

func TestCopyFollowsDockersRules(t *testing.T) {
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	_, _ = io.WriteString(w, tarOf(t, "./ 700", "tmp/in 600 5", "bin/tool", "hard=>bin/tool"))
	must(t, w.Close())
	context := []string{
		"a.txt 644 1000", "b.txt", "run.sh 755", "d/ 750", "d/x.md", "d/sub/ 700", "d/sub/y.txt", "d/link->x.md", "to-d->d", "out->/../../a.txt", "gone->nothing",
		"loop->loop", "overlay/bin/tool", "pack.tgz=" + zipped.String(), "w/.wh.x", "arr[0]", "clash/tmp", "secret.env", "logs/old", "logs/keep",
		".dockerignore=\ufeff# comment\r\n*.env\r\nlogs\r\n!logs/keep\r\n",
	}
	for instructions, want := range map[string]string{
		"COPY a.txt /new/name":                      "/new/ /new/name",
		"COPY a.txt /new/":                          "/new/ /new/a.txt",
		"COPY a.txt /tmp":                           "/tmp/a.txt",
		"WORKDIR /w\nCOPY ../a.txt .":               "/w/ /w/a.txt",
		"COPY *.txt run.sh /bin":                    "/usr/bin/a.txt /usr/bin/b.txt /usr/bin/run.sh(755)",
		"COPY none* /x/":                            "",
		"COPY arr[[]0] /":                           "/arr[0]",
		"COPY d /x":                                 "/x/ /x/link->x.md /x/sub/(700) /x/sub/y.txt /x/x.md",
		"COPY to-d/sub /home/app":                   "/home/app/y.txt",
		"COPY d/s* /x":                              "/x/ /x/y.txt",
		"COPY out /tmp/":                            "/tmp/out",
		"COPY a.txt /etc/alias":                     "/etc/real",
		"COPY --link overlay/ /":                    "/usr/bin/tool",
		"COPY --chown=app a.txt /home/app/n/":       "/home/app/n/[7:8] /home/app/n/a.txt[7:8]",
		"COPY --chown=9 a.txt /":                    "/a.txt[9:9]",
		"COPY --chown=app:staff a.txt /":            "/a.txt[7:50]",
		"COPY --chmod=4711 a.txt /n/":               "/n/ /n/a.txt(4711)",
		"COPY --chmod=u=rwX,g=u,o-r d/sub run.sh /": "/run.sh(771) /y.txt(660)",
		"COPY --exclude=**/*.txt d /tmp":            "/tmp/link->x.md /tmp/sub/(700) /tmp/x.md",
		"COPY --exclude=a* *.txt /":                 "/b.txt",
		"COPY --parents **/y.txt /tmp":              "/tmp/d/(750) /tmp/d/sub/(700) /tmp/d/sub/y.txt",
		"COPY --parents d/./sub /tmp":               "/tmp/sub/(700) /tmp/sub/y.txt",
		"COPY logs /tmp":                            "/tmp/keep",
		"COPY pack.tgz /":                           "/pack.tgz",
		"ADD pack.tgz a.txt /":                      "/a.txt /hard /tmp/in(600)[5:0] /usr/bin/tool=>/hard",
		"ADD --unpack=false pack.tgz /":             "/pack.tgz",
		"COPY <<one <<two /n/\n1\none\n2\ntwo":      "/n/ /n/one /n/two",
		`COPY ["a.txt", "/with space"]`:             "/with space",

		"COPY secret.env /":                 `error: "secret.env" is not in the build's context`,
		"COPY gone /":                       `error: "gone" is not in`,
		"COPY loop /":                       "error: loop of symlinks",
		"COPY *.txt /new":                   "error: must be a folder",
		"COPY d /etc/passwd":                "error: /etc/passwd is a file",
		"COPY clash /":                      "error: /tmp is a folder",
		"COPY w /":                          "error: marks a deletion",
		"COPY --chown=nobody a.txt /":       `error: no user "nobody"`,
		"COPY --chown=app:nogroup a.txt /x": `error: no group "nogroup"`,
	} {
		d, err := planCopy(t, instructions, context...)
		if fault, fails := strings.CutPrefix(want, "error: "); fails != (err != nil) || fails && !strings.Contains(err.Error(), fault) {
			t.Errorf("%s: got the error %v, want %s", instructions, err, want)
		} else if !fails && describe(d) != want {
			t.Errorf("%s:\n got %s\nwant %s", instructions, describe(d), want)
		}
	}
}

func TestACopyIsKeyedByContentAndModesButNotTimes(t *testing.T) {
	digest := func(context ...string) string {
		d, err := planCopy(t, "COPY d /d", context...)
		must(t, err)
		digest, err := d.digest()
		must(t, err)
		return digest
	}
	first := digest("d/f=1")
	if digest("other", "d/f 644 1000=1") != first {
		t.Error("a time, an owner in the context or another file changed the key")
	}
	for _, changed := range []string{"d/f=2", "d/f 755=1", "d/g=1", "d/f->1"} {
		if digest(changed) == first {
			t.Errorf("%s has the same key", changed)
		}
	}
}

func TestABadContextIsRefused(t *testing.T) {
	whole := tarOf(t, "Dockerfile=FROM x", "file=content")
	for want, body := range map[string]string{
		"must be a tar archive":    "FROM x",
		"cut short":                whole[:len(whole)-1024],
		`has no file "Dockerfile"`: tarOf(t, "file"),
		"leads out of it":          tarOf(t, "../Dockerfile=FROM x"),
		"lies below a file":        tarOf(t, "a", "a/b"),
		"no file in it":            tarOf(t, "a=>/etc/passwd"),
		"images.max_size":          tarOf(t, "big="+strings.Repeat("x", 2000)),
		".dockerignore cannot":     tarOf(t, "Dockerfile=FROM x", ".dockerignore=[a"),
	} {
		if _, _, err := openContext(t.Context(), strings.NewReader(body), "Dockerfile", newTestSpool(t, 1000)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
