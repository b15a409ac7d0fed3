package grep_test

import (
	"compress/gzip"
	"errors"
	"io/fs"
	"regexp"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/cmdtest"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/grep"
)

const poem = "one fish\nTwo fish two\n\nred_fish a{1\nblue fish 12.5 *\nabab é É\nx\ny\nz\nlast fish"

func compare(t *testing.T, base cmdtest.Case, name, lines string) {
	t.Helper()
	lines = name + " " + strings.ReplaceAll(strings.ReplaceAll(lines, " ; ", "\n"), "\n", "\n"+name+" ")
	cmdtest.Compare(t, grep.Commands(), cmdtest.Lines(base, strings.Split(lines, "\n")...))
}

func TestGrep(t *testing.T) {
	files := map[string]string{"a": poem, "b": "fish\n", "bin": "fish\x00\n", "raw": "ok fish\n\xff fish\nfish\n", "p": "x\n^r\n", "none": "", "d/": ""}
	compare(t, cmdtest.Case{Stdin: poem, Files: files}, "grep", `fish ; -vn fish ; -ci two a b ; -wo '[a-z]*' ; -x -e x -e '' ; -ob -i é ; '\(ab\)\1'
-E 'a{1' ; -E '*x|(y)$' ; 'a\{1' ; '*' ; '\(' ; '[:space:]' ; -F '.5 *' ; -Eo '[0-9]+(\.[0-9]+)?' ; -o '\<.\|h\>' ; -E 'x{2,1}' ; 'x\|^\+'
-n -A1 fish ; -n -B2 'x\|last' ; -1 -n red a a ; -A0 fish ; -m2 -A2 fish ; -m1 -c fish ; -m0 fish ; -on -C1 blue ; -ov fish
-C1 --group-separator=+ -e one -e y ; -l fish a b none - ; -L fish a none ; -L nothing a ; -q fish missing a ; -s fish missing b
fish bin ; -c fish bin ; -a fish bin ; -I fish bin ; fish raw ; fish d ; -f p ; -f none ; -vf none b ; -c -f none ; -Lf none b ; -f - b ; -f missing
-H --label=in one ; -hZ fish b b ; -lZ fish b ; -z 'x.y' ; --color=always -Hn fish ; -Po 'fish \K\d+' ; -Po '(?<=blue )\w+?(?= )' ; -P '\d{2}' ; -Pi '(t)wo.*\1'
-Pzo '(?s)x.*z' ; -P '(' ; -Pc '[^\x00-\x7F]' ; -Po 'a++b' ; -Fw -e fish -e a -e b -e c -e d -e e -e f -e fi -o ; -A x y ; -n ; --nonsense x`)
}

func tree() cmdtest.Case {
	return cmdtest.Case{Symlinks: map[string]string{"link": "src"}, Files: map[string]string{
		"a.txt": poem, ".hidden": "fish\n", "bin": "fish\x00", "src/m.go": "  fish()\nFish\n", "src/deep/n.py": "fish\n", "src/deep/gen.py": "fish\n",
		".git/HEAD": "", ".gitignore": "*.log\n!keep.log\n/out/\nsrc/**/gen.*\n", "x.log": "fish\n", "keep.log": "fish\n", "out/o": "fish\n", "src/.ignore": "y\n", "src/y": "fish\n",
	}}
}

func TestGrepInFolders(t *testing.T) {
	base := tree()
	base.Unordered = true
	compare(t, base, "grep", `-r fish ; -rl fish . ; -Rc fish ; -rn fish src/ ; -rh fish link ; -r fish a.txt ; -rl --include=*.py --include=*.g[o] fish
-rl --exclude=*.log --exclude-dir=deep/ fish . ; -rL fish ; -d skip fish src x.log ; --include=*.go fish a.txt src/m.go`)
}

func TestRipgrep(t *testing.T) {
	compare(t, tree(), "rg --sort path", `fish . ; -n fish src ; --files ; --files -uu -g !.git ; -l fish . --hidden ; -c fish . --no-ignore ; -tpy -tgo fish . ; -Tpy -l fish .
-g *.{go,log} fish . ; -g !src -l fish . ; -g src/**/*.py fish . ; -S Fish src ; -S fish src ; -Lil FISH . ; --max-depth 1 -l fish . ; --files-without-match two .
-C1 -n 'red|Fish' . ; --heading -n fish src ; --vimgrep -i two a.txt ; --column fish src/m.go ; -or '<$1${n}$$>' '(\w+) (?P<n>f)' a.txt ; -r X '\d' a.txt ; -wo '\w' a.txt
--count-matches -i two a.txt ; --trim fish src/m.go ; -Un 'x\ny' a.txt ; -Uo --multiline-dotall 'É.*y' a.txt ; 'x\ny' a.txt ; -P 'fish(?=\()' . ; 'fish(' . ; -F 'fish(' .
fish bin ; fish missing a.txt ; -M 10 fish a.txt ; --passthru Fish src/m.go ; -0 -l fish src ; -t nope x . ; -q fish . ; -v -m2 fish a.txt ; --color always -n fish src`)
	compare(t, cmdtest.Case{Stdin: poem}, "rg", "-n fish ; -H -c fish")
}

func TestLongLinesAndLimits(t *testing.T) {
	c := cmdtest.Case{Args: cmdtest.Split("grep -nb -B1 end"), Stdin: strings.Repeat("line\n", 30_000) + strings.Repeat("x", 200_000) + "\nend\n"}
	cmdtest.Compare(t, grep.Commands(), []cmdtest.Case{c})
	c.Limits.Memory = 100_000
	if limit, ok := errors.AsType[*command.LimitError](cmdtest.Run(t, grep.Commands(), c).Stopped); !ok || limit.Option != "Memory" {
		t.Errorf("got %v", limit)
	}
}

func TestRipgrepReportsAsJSON(t *testing.T) {
	base := tree()
	base.Files["raw"] = "\xff <fish>\n"
	// Times differ, as do the bytes searched where a search stops early. The real summary has its keys in another order.
	base.Normalize = func(text string) string {
		return regexp.MustCompile(`"elapsed":\{[^}]*\}|(?m)^[\d.]+ seconds|^.*"summary".*$`).ReplaceAllString(text, "")
	}
	compare(t, base, "rg --sort path", `--json fish a.txt src raw ; --json -C1 -i two a.txt ; --json -N last a.txt ; --json -U 'x\ny' a.txt ; --json nothing a.txt ; --json -l fish .
--stats fish a.txt src ; --stats -n -i two a.txt ; --stats nothing src ; -M 10 --max-columns-preview fish a.txt`)
}

func TestZgrep(t *testing.T) {
	var packed strings.Builder
	w := gzip.NewWriter(&packed)
	if _, err := w.Write([]byte(poem)); err != nil || w.Close() != nil {
		t.Fatal(err)
	}
	base := cmdtest.Case{Stdin: packed.String(), Files: map[string]string{"a.gz": packed.String(), "b": "fish\n"}}
	compare(t, base, "zgrep", `fish a.gz ; -c fish a.gz b ; -n -E 'x|y' ; -l last a.gz b ; -h -i two a.gz b ; nothing a.gz ; fish missing b`)
}

func TestFd(t *testing.T) {
	base := tree()
	base.Real, base.Unordered, base.Modes = "fdfind", true, map[string]fs.FileMode{"bin": 0o755}
	lines := `. ; py ; -e py -e GO ; -H -E .git ; -I log ; -u gen ; -t d ; -t f . src ; -tl ; -tx ; -u -te ; -d 1 ; --min-depth 3 ; --exact-depth 2 ; -g '*.{go,py}' ; -F . ; M.GO ; -i M.GO
-p src/deep ; -a m.go ; -0 m.go ; -L n.py ; . ./src ; -q m.go ; -q nothing ; nothing ; . missing ; *.py ; -e go -x grep -c fish ; -e go -x grep -H fish {//}/{/.}.go ; -e go -e py -X grep -l fish
-S +20b ; -S -1k ; -S +1ki ; -S 5b ; -tf --changed-within 99years ; -tf --changed-before 1d ; -tf --changed-within 2001-01-01`
	lines = "fd " + strings.NewReplacer(" ; ", "\nfd ", "\n", "\nfd ").Replace(lines)
	cmdtest.Compare(t, grep.Commands(), cmdtest.Lines(base, strings.Split(lines, "\n")...))
}
