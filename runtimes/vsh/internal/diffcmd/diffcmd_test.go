package diffcmd_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/cmdtest"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/diffcmd"
)

func compare(t *testing.T, base cmdtest.Case, script string) {
	t.Helper()
	lines := strings.FieldsFunc(strings.TrimSpace(script), func(r rune) bool { return r == ';' || r == '\n' })
	for i, line := range lines {
		lines[i] = strings.TrimSpace(line)
	}
	cmdtest.Compare(t, diffcmd.Commands(), cmdtest.Lines(base, lines...))
}

// program returns lines like those of source code: most unique, and some very common.
func program(random *rand.Rand, n int) (lines []string) {
	for range n {
		choices := []string{"\n", "}\n", "\treturn\n", fmt.Sprintln("often", random.IntN(8))}
		if i := random.IntN(12); i < len(choices) {
			lines = append(lines, choices[i])
		} else {
			lines = append(lines, fmt.Sprintln("line", random.IntN(1e6)))
		}
	}
	return lines
}

func edit(random *rand.Rand, lines []string, edits, size int) []string {
	lines = slices.Clone(lines)
	for range edits {
		at := random.IntN(len(lines) + 1)
		added := program(random, random.IntN(size))
		if from := random.IntN(len(lines) + 1); random.IntN(3) == 0 {
			added = slices.Clone(lines[from:min(from+len(added), len(lines))])
		}
		lines = slices.Replace(lines, at, min(at+random.IntN(size), len(lines)), added...)
	}
	return lines
}

const rounds = 40

func TestTheHunksAreGNUs(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var cases []cmdtest.Case
	for i := range rounds {
		old := program(random, random.IntN(300))
		files := map[string]string{"a": strings.Join(old, ""), "b": strings.Join(edit(random, old, 1+i%9, 2+i%40), "")}
		cases = append(cases, cmdtest.Case{Args: []string{"diff", []string{"--normal", "-u", "-c", "-U1"}[i%4], "a", "b"}, Files: files})
	}
	cmdtest.Compare(t, diffcmd.Commands(), cases)
}

func TestPatchPlacesHunksAsGNUDoes(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	var cases []cmdtest.Case
	for i := range rounds {
		old := program(random, 1+random.IntN(80))
		files := map[string]string{"a": strings.Join(old, ""), "b": strings.Join(edit(random, old, 1+i%5, 4), "")}
		patch := cmdtest.Run(t, diffcmd.Commands(), cmdtest.Case{Args: cmdtest.Split("diff -u a b"), Files: files}).Stdout
		cases = append(cases, cmdtest.Case{Args: []string{"patch", "a"}, Stdin: patch, Files: map[string]string{"a": strings.Join(edit(random, old, i%6, 3), "")}})
	}
	cmdtest.Compare(t, diffcmd.Commands(), cases)
}

func TestDiffOptions(t *testing.T) {
	compare(t, cmdtest.Case{Stdin: "int main\n", Files: map[string]string{
		"a": "int main\n 1\n 2\n 3\n 4\nOne  two \n\tthree\n\nsame\n# x\n日本語 is long enough to be cut\nlast", "empty": "", "bin": "a\x00b",
		"b": "int main\n 1\n 2\n 3\n 4\none two\n        three\nsame\n# y\n日本語 is long enough to be cut\nnew\nlast\n", "crlf": "int main\r\n",
	}}, `
		diff a b; diff -u a b; diff -c a b; diff -U0 a b; diff -C1 b a; diff -u empty a; diff -c a empty; diff a a; diff -s a a; diff -q a b; diff - a; diff a bin; diff -a empty bin
		diff -i a b; diff -w a b; diff -ib a b; diff -Z a b; diff -E a b; diff -B a b; diff -uBwi -I ^# a b; diff -qiw a a; diff --strip-trailing-cr - crlf; diff -up a b; diff -p a b
		diff -y a b; diff -y -W 40 b a; diff -yt -W 41 a b; diff -y --suppress-common-lines a b; diff -y --left-column a b; diff -y a a; diff -y -W 5 a b; diff -tT a b; diff -uT a b
		diff -u --label x --label y a b; diff --color=always -u a b; diff --color=always a b; diff --color a b; diff -uN missing a; diff missing a; diff a; diff -U x a b
		diff --unchanged-line-format= --old-line-format=%dn:%L --new-line-format=+%l%% a b
		cmp a a; cmp a b; cmp -b a b; cmp -l a b; cmp -lb bin a; cmp -s a b; cmp - a; cmp empty a; cmp -n 8 a b; cmp -i 2:3 a b; cmp a b 1k 1K; cmp a missing; cmp -s a missing; cmp a`)
}

func TestDiffFolders(t *testing.T) {
	compare(t, cmdtest.Case{Files: map[string]string{
		"l/f": "1\n", "r/f": "2\n", "l/same": "x\n", "r/same": "x\n", "l/only": "o\n", "r/new/n": "n\n", "l/sub/a b.log": "1\n", "r/sub/a b.log": "3\n", "f": "4\n",
	}, Symlinks: map[string]string{"l/link": "f", "r/link": "same"}}, `
		diff l r; diff -r l r; diff -ruN l r; diff -rq l/ r/; diff -r -x *.log --exclude=new l r; diff -r -x [[:lower:]] l r; diff -rs l r; diff f l; diff r f; diff -r --no-dereference l r; diff l/new r/new -N`)
	compare(t, cmdtest.Case{Files: map[string]string{"l/x": "", "r/x/": ""}, Symlinks: map[string]string{"l/loop": ".", "r/loop": "."}}, "diff -r l r")
}

func TestPatch(t *testing.T) {
	const change = "--- a/d/f\n+++ b/d/f\n@@ -1,3 +1,3 @@ fn\n 1\n-2\n+two\n 3\n"
	files := map[string]string{"d/f": "1\n2\n3\n", "done": "1\ntwo\n3\n", "other": "x\n", "spaced": "1\n2  \n3\n", "p": change}
	compare(t, cmdtest.Case{Files: files, Stdin: change}, `
		patch -p1; patch -p1 --dry-run; patch -p1 -s -b; patch -d d; patch -p1 -i p; patch d/f p; patch; patch -p0 -f; patch -p1 -o -; patch -i missing; patch -i other
		patch done; patch -N done; patch -t done; patch -f done; patch -R done; patch -R d/f; patch other; patch --dry-run other; patch -r - --no-backup-if-mismatch other; patch -l spaced`)
	for _, patch := range []string{
		"--- /dev/null\n+++ b/new/dir/n\n@@ -0,0 +1,2 @@\n+a\n+b\n\\ No newline at end of file\n",
		"--- a/d/f\n+++ /dev/null\n@@ -1,3 +0,0 @@\n-1\n-2\n-3\n",
		"--- a/other\t2020-01-01 00:00:00 +0000\n+++ b/other\t1970-01-01 00:00:00.000000000 +0000\n@@ -1 +0,0 @@\n-x\n",
		"--- /dev/null\n+++ b/other\n@@ -0,0 +1 @@\n+y\n",
		"Subject: text\n\ndiff --git a/other b/moved\nsimilarity index 100%\nrename from other\nrename to moved\ndiff --git a/done b/done\nold mode 100644\nnew mode 100755\n" +
			"diff --git a/run b/run\nnew file mode 100755\nindex 0000000..1111111\n--- /dev/null\n+++ b/run\n@@ -0,0 +1 @@\n+x\n" + change + "-- \n2.39\n",
		"diff --git a/e b/e\nnew file mode 100644\nindex 0000000..e69de29\n",
		"--- /dev/null\n+++ \"b/t\\303\\251 x\"\n@@ -0,0 +1 @@\n+y\n",
		"",
	} {
		compare(t, cmdtest.Case{Files: files, Stdin: patch}, "patch -p1")
	}
}

func TestABrokenPatchChangesNothing(t *testing.T) {
	for hunk, want := range map[string]string{"@@ -1,2 +1,2 @@\n-1\nnonsense\n": "malformed patch at line 5", "@@ -1,9 +1,4 @@\n-1\n": "unexpected end", "@@ -x @@\n": "malformed"} {
		r := cmdtest.Run(t, diffcmd.Commands(), cmdtest.Case{Args: []string{"patch"}, Stdin: "--- f\n+++ f\n" + hunk, Files: map[string]string{"f": "1\n"}})
		if r.Code != 2 || !strings.Contains(r.Stderr, want) || r.Read(t, "f") != "1\n" {
			t.Errorf("%q: %+v", hunk, r)
		}
	}
}

func TestPatchStaysInTheWorkingDirectory(t *testing.T) {
	for _, name := range []string{"../escaped", "/home/escaped"} {
		r := cmdtest.Run(t, diffcmd.Commands(), cmdtest.Case{Args: []string{"patch", "-p0"}, Stdin: "--- /dev/null\n+++ " + name + "\n@@ -0,0 +1 @@\n+x\n"})
		if _, err := r.FS.Stat("/home/escaped"); err == nil || r.Code != 1 || !strings.Contains(r.Stdout, "dangerous") {
			t.Errorf("%s: %+v", name, r)
		}
	}
}

// Past its patience the search gives a longer diff, which must still be right.
func TestAnExpensiveDiffStillPatches(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	files := map[string]string{}
	for _, name := range []string{"a", "b"} {
		var text strings.Builder
		for _, n := range random.Perm(4500) {
			fmt.Fprintln(&text, n)
		}
		files[name] = text.String()
	}
	r := cmdtest.Run(t, diffcmd.Commands(), cmdtest.Case{Args: cmdtest.Split("diff -u a b"), Files: files})
	if r = r.Then(t, diffcmd.Commands(), cmdtest.Case{Args: cmdtest.Split("patch a"), Stdin: r.Stdout}); r.Read(t, "a") != files["b"] {
		t.Errorf("the patched file differs: %.200s", r.Stdout)
	}
}

func TestDiffKeepsToTheMemoryLimit(t *testing.T) {
	r := cmdtest.Run(t, diffcmd.Commands(), cmdtest.Case{
		Args: cmdtest.Split("diff a b"), Files: map[string]string{"a": strings.Repeat("\n", 100_000), "b": "x"}, Limits: command.Limits{Memory: 1 << 20},
	})
	if limit, ok := errors.AsType[*command.LimitError](r.Stopped); !ok || limit.Option != "Memory" {
		t.Errorf("stopped by %v", r.Stopped)
	}
}

func TestPatchTakesAnEndlessNameForNone(t *testing.T) {
	patch := "--- " + strings.Repeat("/", 5000) + "f\n+++ g\n@@ -1 +1 @@\n-1\n+2\n"
	r := cmdtest.Run(t, diffcmd.Commands(), cmdtest.Case{Args: []string{"patch"}, Stdin: patch, Files: map[string]string{"f": "1\n"}})
	if r.Code != 1 || !strings.Contains(r.Stdout, "can't find file") {
		t.Errorf("got %d, %.100q", r.Code, r.Stdout)
	}
}

func FuzzPatch(f *testing.F) {
	f.Add("1\n2\n3", "diff --git a/f b/g\nrename from f\n--- a/f\n+++ b/g\n@@ -1,3 +1,3 @@\n 1\n-2\n+x\n 3\n\\ No newline\n@@ -9,0 +9 @@\n+y\n")
	f.Fuzz(func(t *testing.T, text, patch string) {
		files := map[string]string{"f": text, "p": patch}
		cmdtest.Run(t, diffcmd.Commands(), cmdtest.Case{Args: cmdtest.Split("patch -p1 -t -i p"), Files: files})
		r := cmdtest.Run(t, diffcmd.Commands(), cmdtest.Case{Args: cmdtest.Split("diff -au f p"), Files: files})
		if r = r.Then(t, diffcmd.Commands(), cmdtest.Case{Args: cmdtest.Split("patch f"), Stdin: r.Stdout}); r.Read(t, "f") != patch {
			t.Errorf("patching gave %q: %s%s", r.Read(t, "f"), r.Stdout, r.Stderr)
		}
	})
}

func TestEachKnowsItsVersion(t *testing.T) {
	for _, name := range []string{"diff", "cmp", "patch"} {
		if got := cmdtest.Run(t, diffcmd.Commands(), cmdtest.Lines(cmdtest.Case{}, name+" --version")[0]); got.Stdout != name+" (Sandhost virtual shell)\n" {
			t.Errorf("got %+v", got)
		}
	}
}
