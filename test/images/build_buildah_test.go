package images

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

// Each case is a stage over BusyBox that works in /t. Its files, user and variables must be the same from both builders.
var buildahCases = map[string]string{
	"files":    "COPY a.txt /t/name\nCOPY a.txt /t/new/\nCOPY *.txt d/x.md /t/many/\nCOPY a.txt /t/many\nCOPY [\"a.txt\", \"/t/a b\"]",
	"folders":  "COPY d /t/one\nCOPY d/ /t/two/\nCOPY d/* /t/flat/\nCOPY . /t/all",
	"existing": "RUN mkdir -m 700 /t/old && chown 7 /t/old\nCOPY d /t/old\nCOPY --chown=9 a.txt /t/old/",
	"symlinks": "RUN mkdir -p /t/usr/bin && ln -s usr/bin /t/bin && ln -s /t/usr /t/abs\nCOPY a.txt /t/bin/\nCOPY b.txt /t/bin\nCOPY d /t/abs/d\nCOPY to-a /t/followed\nCOPY to-d /t/folder",
	"owners":   "RUN echo app:x:7:8::/t:/bin/sh >>/etc/passwd; echo staff:x:50: >>/etc/group\nCOPY --chown=app:staff d /t/d\nCOPY --chown=9 --chmod=640 a.txt /t/n/",
	"archives": "ADD d.tgz /t/unpacked\nADD a.txt /t/\nCOPY d.tgz /t/",
	"stages":   "COPY --from=maker /out /t/out\nCOPY --from=maker /out/f /t/\nCOPY --from=maker --chown=3:4 /out/f /t/mine",
	"deletion": "COPY d /t/d\nRUN rm -r /t/d/sub /t/d/x.md && mkdir /t/d/sub && touch /t/d/sub/new",
	"settings": "ARG V_A=1\nENV V_B=\"$V_A two\" V_C=${V_NONE:-default}\nENV V_B=new V_D=$V_B\nARG V_GLOBAL\nWORKDIR /t/a\nWORKDIR ../$V_C\nUSER 5:6",
}

const buildahListing = `
RUN echo; echo '<<<'; pwd; id -u; id -g; env | grep ^V_ | sort; cd /t; find . | sort | while read -r f; do stat -c '%N %F %a %u:%g' "$f"; [ ! -f "$f" ] || md5sum <"$f"; done; echo '>>>'
`

func TestBuildsAgreeWithBuildahAsRoot(t *testing.T) {
	harness.Need(t, "buildah", "tar")
	if os.Geteuid() != 0 {
		t.Skip("buildah is run as root")
	}
	s := harness.Start(t, harness.Options{})
	dir := contextDir(t, "", "a.txt", "a", "b.txt", "b", "d/x.md", "x", "d/sub/y", "y", "d/no.key", "", ".dockerignore", "**/*.key\nDockerfile\n")
	harness.CopyFile(t, harness.SystemTar(t, harness.BusyBox), filepath.Join(dir, "system.tar"))
	prepare := exec.Command("sh", "-ec", "ln -s a.txt to-a; ln -s d to-d; ln -s x.md d/link; chmod 750 d/sub; chmod 755 b.txt; chown 1000 a.txt d/sub/y; tar czf d.tgz d")
	if prepare.Dir = dir; prepare.Run() != nil {
		t.Fatal("the context could not be made")
	}
	storage := t.TempDir()
	for name, instructions := range buildahCases {
		t.Run(name, func(t *testing.T) {
			harness.WriteFile(t, filepath.Join(dir, "Dockerfile"), `ARG V_GLOBAL=global
FROM scratch AS maker
ADD system.tar /
RUN mkdir /out && echo f >/out/f && chown 7:8 /out/f && chmod 4750 /out/f
FROM scratch
ADD system.tar /
RUN mkdir /t
`+instructions+buildahListing)
			theirs, err := exec.Command("buildah", "--root", storage+"/root", "--runroot", storage+"/run", "--storage-driver", "vfs", "bud", "--isolation", "chroot", dir).Output()
			if err != nil {
				t.Fatalf("buildah: %v: %s", err, theirs)
			}
			listing := func(printed string) string {
				_, inside, _ := strings.Cut(printed, "\n<<<\n")
				inside, _, ok := strings.Cut(inside, ">>>\n")
				if !ok {
					t.Fatalf("there is no listing in %s", printed)
				}
				return inside
			}
			wantText(t, listing(build(t, s, dir)), listing(string(theirs)))
		})
	}
}
