package filecmd_test

import (
	"io/fs"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/cmdtest"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/filecmd"
)

func sample() cmdtest.Case {
	return cmdtest.Case{
		Stdin: "y\nn\n",
		Files: map[string]string{
			"a.txt": "one\ntwo\n", "B.md": strings.Repeat("line\n", 1000), "run": "#!/bin/sh\n", ".hidden": "", "v10": "", "v9": "9", "it's é": "",
			"d/f.txt": "inner\n", "d/e/g.go": "deep\n", "empty/": "",
		},
		Symlinks: map[string]string{"link": "a.txt", "dlink": "d", "broken": "nowhere"},
		Links:    map[string]string{"d/hard": "d/f.txt"},
		Modes:    map[string]fs.FileMode{"run": 0o755, "v9": 0o400},
		Times:    map[string]time.Time{"B.md": cmdtest.Epoch().Add(time.Hour), "run": cmdtest.Epoch().Add(-time.Hour)},
	}
}

// compare takes command lines that are apart by " | " or a newline.
func compare(t *testing.T, base cmdtest.Case, lines string) {
	t.Helper()
	cmdtest.Compare(t, filecmd.Commands(), cmdtest.Lines(base, strings.Split(strings.ReplaceAll(lines, " | ", "\n"), "\n")...))
}

func unordered() cmdtest.Case {
	c := sample()
	c.Unordered = true
	return c
}

func TestCat(t *testing.T) {
	base := cmdtest.Case{Stdin: "in", Files: map[string]string{"a": "\n\n\nx\ty\r\n\x00\x7fé\xff\x89\n\n\nend\r", "d/": ""}, CompareStderr: true}
	compare(t, base, "cat | cat a - a | cat -n a - a | cat -b a a | cat -s a | cat -sn a | cat -E a a | cat -T a | cat -v a | cat -A a | cat -bet a | cat no d a | cat 'a b' ''")
}

func TestCopyMoveAndLink(t *testing.T) {
	compare(t, sample(), `cp a.txt n | cp run a.txt | cp -v a.txt run link empty | cp d n | cp -r d n | cp -a d n | cp -a d/. empty | cp -r d empty/ | cp -rT d empty | cp -p run n | cp a.txt link
cp -P link n | cp -r dlink n | cp -rL dlink n | cp -rH dlink n | cp -r dlink/ n | cp broken n | cp a.txt broken | cp -n a.txt run | cp -u a.txt B.md | cp -u a.txt run | cp -i a.txt run
cp a.txt v9 | cp -f a.txt v9 | cp -bv a.txt run | cp --backup=numbered a.txt run | cp -S .bak a.txt run | cp -l a.txt n | cp -s a.txt n | cp -t d a.txt run | cp a.txt run n | cp a.txt
cp --parents -v d/e/g.go empty | cp a.txt no/ | cp -r d a.txt | cp --no-preserve=mode run n | cp --preserve=timestamps run n | cp -rl d n | cp /dev/null a.txt | cp -P link a.txt
cp --remove-destination run link | cp -T a.txt d | cp a.txt d/../a.txt | cp -a link broken empty
mv a.txt n | mv -v a.txt run d | mv d n | mv d empty | mv -T d empty | mv -T empty d | mv d d/e | mv d a.txt | mv a.txt a.txt | mv no n | mv -n a.txt run | mv -u a.txt B.md | mv -bv a.txt run
mv link a.txt | mv link n | mv a.txt dlink | mv a.txt no/ | mv d/ n/ | mv -t empty d run | mv d/f.txt d/hard | mv -i a.txt run | mv -T a.txt d | mv . n
ln a.txt n | ln -sv a.txt n | ln -s a.txt run | ln -sf a.txt run | ln -f a.txt a.txt | ln -sf a.txt a.txt | ln -s x dlink | ln -sfn x dlink | ln -sT x d | ln d n | ln -v d/f.txt | ln -sr a.txt d/e/n
ln -s ../a.txt ../run d | ln no n | ln link n | ln -L link n | ln -sbv x run | ln -s '' n
install a.txt n | install -m 600 -p a.txt run | install -Dv a.txt x/y/z | install -dv -m 700 x/y d | install -D -t x/y a.txt run | install d n | install -v a.txt run | install -m x a.txt n`)
	compare(t, unordered(), "cp -rv d n")
}

func TestCopyIntoItselfEnds(t *testing.T) {
	for _, line := range []string{"cp -r d d/e", "cp -r . empty", "cp -rL d n"} {
		c := sample()
		c.Args, c.Symlinks["d/up"] = cmdtest.Split(line), "."
		if got := cmdtest.Run(t, filecmd.Commands(), c); got.Code != 1 || len(got.Files(t)) > 50 {
			t.Errorf("%s gave %d, %q", line, got.Code, got.Stderr)
		}
	}
}

func TestMakeChangeAndRemove(t *testing.T) {
	compare(t, sample(), `rm a.txt link | rm d | rm -r d dlink | rm no | rm -f no a.txt/x | rm | rm -f | rm -d empty d | rm -rv d/e/ | rm -rf . | rm -r d/.. | rm -i a.txt run | rm -ri d/e | rm a.txt/ | rm -f ''
rmdir empty | rmdir d a.txt dlink no | rmdir -pv empty/ | rmdir --ignore-fail-on-non-empty d | rmdir empty/. | rmdir dlink/
mkdir n | mkdir d | mkdir x/y | mkdir -pv x/y/ d dlink/z | mkdir -p a.txt | mkdir -p a.txt/x | mkdir -pm 700 x/y | mkdir -m go-rx n | mkdir -m 1777 n | mkdir -p x/../y/. | mkdir '' | mkdir -p broken | mkdir
touch n a.txt | touch -c no | touch no/x | touch -d '2001-02-03 04:05:06.5' a.txt n | touch -t 200102030405.06 n | touch -t 0102030405 n | touch -t 1 n | touch -r run n | touch -a -d @5 a.txt
touch -r run -d '+1 day' n | touch -m -d @5 link | touch broken | touch -d bad n | touch -h link | touch n/
truncate -s 3 a.txt n | truncate -s +1K a.txt | truncate -s -100 a.txt | truncate -s %5 a.txt | truncate -s /5 a.txt | truncate -s <2 a.txt | truncate -r run n | truncate -cs 1 no | truncate -s 1x n | truncate -s 0 d
chmod 600 a.txt | chmod -v +x a.txt run | chmod -c u=rw,g=u,o= a.txt | chmod -w a.txt | chmod -R go-rX,a+X . | chmod a+w,-r link | chmod -v 4755 run | chmod -v g+s,o+t d | chmod = run | chmod u+q run | chmod 8 run
chmod --reference=run a.txt | chmod 600 no broken | chmod 600 | chmod -f 600 no | chmod -v -x,u+s run | chmod -v =644 run | chmod u-w+x run | chmod '' run | chmod , run
mktemp aXX | mktemp no/XXX | mktemp -q no/XXX | mktemp a b`)
}

func TestPermissionsStopAPlainUser(t *testing.T) {
	base := unordered()
	base.Modes = map[string]fs.FileMode{"d": 0o500, "empty": 0, "a.txt": 0o200}
	compare(t, base, "cat a.txt | cp a.txt n | cp run d | cp -r d n | rm -rf d empty | mv d/f.txt n | touch d/n | mkdir -p d/x/y | ls empty | find . | chmod -R u+rwx .")
}

func TestMktemp(t *testing.T) {
	for line, pattern := range map[string]string{"mktemp": "/tmp/tmp.??????????", "mktemp -d aXXX.b": "a???.b", "mktemp -p d --suffix=.c XXXX": "d/????.c", "mktemp -t aXXX": "/tmp/a???"} {
		c := sample()
		c.Args = cmdtest.Split(line)
		made := cmdtest.Run(t, filecmd.Commands(), c)
		name := strings.TrimSuffix(made.Stdout, "\n")
		if got := made.Then(t, filecmd.Commands(), cmdtest.Case{Args: []string{"find", name, "-path", pattern, "-perm", "/600", "!", "-perm", "/077"}}); got.Stdout != name+"\n" {
			t.Errorf("%s gave %+v", line, made)
		}
	}
}

func TestPaths(t *testing.T) {
	base := sample()
	base.Symlinks["loop"], base.Symlinks["deep"] = "loop", "d/e"
	const names = " link dlink/e/.. deep/../f.txt broken no/x no/ a.txt/ a.txt/x loop . '' /"
	compare(t, base, "readlink"+names+" | readlink -f"+names+" | readlink -e"+names+" | readlink -m"+names+" | realpath"+names+" | realpath -e"+names+" | realpath -m"+names+`
readlink -n link | realpath -s link deep/.. | realpath -L deep/.. | realpath -z --relative-to=d/e a.txt d/e d | realpath --relative-base=d d/e a.txt`)
}

func TestLs(t *testing.T) {
	compare(t, sample(), `ls | ls -a | ls -A | ls -F | ls -p | ls -r | ls -R | ls -aR d | ls d a.txt no empty | ls -d d . | ls dlink | ls -F dlink | ls -t a.txt B.md run v9 | ls -S a.txt B.md run | ls -X | ls -v
ls -C | ls -x -w 40 | ls -CF -w 30 | ls -m -w 30 | ls -Q | ls -b | ls --quoting-style=shell-escape | ls -I *.txt -I v? | ls --group-directories-first | ls --color=auto | ls broken | ls -L broken
ls -go a.txt B.md run d/hard | ls -goh B.md | ls -go --si B.md | ls -goF --full-time run | ls -go --time-style=long-iso run | ls -go --time-style=+%s run | ls -goL link | ls -gou run
ls -go --block-size=K B.md | ls -1 --zero d | ls -go empty`)
}

func TestVersionOrder(t *testing.T) {
	base := cmdtest.Case{Files: map[string]string{}}
	for name := range strings.FieldsSeq(".a .b1 .a.b .1 .~ .a2 .a10 .a-1 a a~ a.txt a1.txt a01.txt a2.txt a10.txt a-1.2.tar.gz a-1.10.tar.gz a-1.2~rc1.tar.gz a.1 a. B 0 00 _ é") {
		base.Files[name] = ""
	}
	compare(t, base, "ls -av")
	compare(t, cmdtest.Case{Files: map[string]string{"a.txt": "", "a2.txt": "", "a10.txt": "", "a19.txt": "", "a01.txt": "", "b.txt": "", "b-1.txt": ""}}, "tree -v")
}

func TestStat(t *testing.T) {
	compare(t, sample(), `stat -c '%n %s %a %A %F %h %f %N' a.txt link v10 "it's é" d/hard | stat -Lc %s:%Y:%y:%.3Y link | stat --printf '%-8n|%5s|%04a|%#a%%\t\101\n' run | stat -c %F d | stat no | stat`)
}

func TestSizesOnDisk(t *testing.T) {
	dir := t.TempDir()
	if info, err := os.Stat(dir); err != nil || info.Size() != 4096 || info.Sys().(*syscall.Stat_t).Blocks != 8 {
		t.Skip("the real tools show other sizes where a folder is not one block of 4 KiB")
	}
	compare(t, unordered(), `du | du -sh | du -a d/e B.md | du -sb | du -cs d empty | du -d1 -h | du -sm | du -s --exclude=*.md | du --apparent-size -k B.md | du -sl | du -S | du -s d d/e | du no
du -s --inodes | du -sL dlink | du -t 10K | du -s -B 512 | ls -s | ls -sh d | ls -go d | ls -goh d/e`)
	compare(t, sample(), "tree -s d | tree -hp d")
}

func TestTree(t *testing.T) {
	compare(t, sample(), `tree | tree -a | tree -d | tree -L 1 | tree -F d | tree -fi d | tree -I 'd|v*' | tree -P *.go --prune | tree --dirsfirst --noreport | tree -r d | tree empty | tree no | tree d empty
tree --charset=ascii d | tree -L 0 | tree d/`)
}

func TestFind(t *testing.T) {
	compare(t, unordered(), `find | find d/ dlink a.txt no | find -L dlink broken | find -H dlink | find . -name *.txt | find . -iname b.* | find . -name '[a-c]*' -o -name '[![:lower:]]?*' | find . -name ?t\'s*
find . -path ./d -prune -o -type f -print | find . -type l,d | find . -xtype l | find . -mindepth 1 -maxdepth 1 ! -type f | find . -empty | find . -type f -size +1 | find . -size -1k | find . -size 8c
find . -perm 755 | find . -perm -u+x -type f | find . -perm /222 | find . -executable | find . ! -writable | find . -type f -newer a.txt | find . -type f -mtime +30 | find . -type f -mmin -5
find . -type f -newermt '2020-02-03 04:30' | find . -type f -links 2 | find . -samefile d/hard | find . -lname *.txt | find . -regex '.*/v[0-9]+' | find . -regex '.*\.\(go\|md\)'
find . -regextype posix-extended -iregex '.*/(b|a)\..{2,3}' | find . ( -name a.txt -o -name run ) -print0 | find . -name run -print , -name v9 | find d -prune -print -quit | find . -name *.txt -delete
find d -delete | find . -name d -delete | find d -printf '%p|%f|%h|%P|%H|%d|%y|%m|%M|%-8f|%5d\n' | find . -type f -printf '%s %n %TY-%Tm-%Td %T@ %t %T+ %TT\t%%\0' | find . -type l -printf '%l %Y\n'
find d/ -maxdepth 0 -printf '%f %h\n' | find d -type f -exec cat {} ; | find d -type f -exec cat {} + | find . -name *.txt -exec mv {} {}.old ; | find d -name *.go -execdir cp {} copy ;
find d -exec cat no {} + | find d -exec no-such ; | find d -exec rmdir {} ; -o -print | find d/e -fprint out | find -name | find -bad | find . -type x | find . ( -true | find . -true ) | find . -o
find . -name a b | find . -exec cat | find . -maxdepth x | find . -size 1x | find . ! | find '' | find . -name d -prune -delete`)
	compare(t, sample(), "find d/e -depth | find d/e -print -quit")
}

func TestSplit(t *testing.T) {
	base := cmdtest.Case{Stdin: "a\nb\nc", Files: map[string]string{"f": "one\ntwo\nthree is long\n4\n5\nsix", "big": strings.Repeat("x\n", 95), "nil": ""}}
	compare(t, base, `split | split -l2 - p | split -2 f | split -b 7 -d f | split -C 9 f | split -n 3 f | split -n l/3 f | split -n l/9 f | split -n r/4 f | split -n 2/3 f | split -n l/2/3 f | split -en 40 f
split -dl1 big | split -a1 -l1 big | split -l3 --numeric-suffixes=7 --additional-suffix=.t --verbose f | split -t e -l1 f | split nil | split -l0 f | split -l1 -b1 f | split no | split -b1K big`)
}

func TestFile(t *testing.T) {
	base := sample()
	for name, content := range map[string]string{
		"utf": "héllo\n", "crlf": "a\r\nb\r\n", "bare": "hello", "long": strings.Repeat("ab ", 200) + "\n", "json": `{"a": [1]}` + "\n", "bin": "\x01\x02\x00\x03\xfe\x10", "csv": "a,b,c\n1,2,3\n4,5,6\n",
		"bash": "#!/usr/bin/env bash\necho\n", "py": "#!/usr/bin/env python3\nprint(1)\n", "html": "<!DOCTYPE html>\n<html></html>\n", "c": "#include <stdio.h>\nint main() {}\n", "latin": "caf\xe9 au lait\n",
		"png": "\x89PNG\r\n\x1a\n\x00\x00\x00\rIHDR\x00\x00\x00\x02\x00\x00\x00\x03\x08\x06\x00\x00\x00",
	} {
		base.Files[name] = content
	}
	const names = " a.txt run v10 v9 d link broken no utf crlf bare long json bin csv bash py html c latin png"
	compare(t, base, "file"+names+" | file -b --mime-type"+names+" | file -i a.txt utf bin d | file -L link | file -b -")
}

func TestEveryCommandHasHelpAndNamesAnUnknownFlag(t *testing.T) {
	for _, cmd := range filecmd.Commands() {
		help := cmdtest.Run(t, filecmd.Commands(), cmdtest.Case{Args: []string{cmd.Name, "--help"}})
		bad := cmdtest.Run(t, filecmd.Commands(), cmdtest.Case{Args: []string{cmd.Name, "--no-such"}})
		if !strings.HasPrefix(help.Stdout, "Usage: "+cmd.Name) || bad.Code == 0 || !strings.Contains(bad.Stderr, "--no-such") {
			t.Errorf("%s gave %q and %q", cmd.Name, help.Stdout, bad.Stderr)
		}
	}
}
