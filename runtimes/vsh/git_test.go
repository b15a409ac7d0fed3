package vsh_test

import (
	"bytes"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/cmdtest"
)

// gitSetup fixes the identities and dates, so that hashes repeat. The function g shows git's
// exit code, repo enters a repository of two commits, and dirty changes it in every way.
const gitSetup = `export GIT_CONFIG_NOSYSTEM=1 GIT_AUTHOR_NAME=Ada GIT_AUTHOR_EMAIL=ada@example.com GIT_COMMITTER_NAME=Ada GIT_COMMITTER_EMAIL=ada@example.com
clock=1700000000; later() { clock=$((clock + 60)); export GIT_AUTHOR_DATE="$clock +0100" GIT_COMMITTER_DATE="$clock +0100"; }; later
g() { echo "+ $*"; git "$@"; echo "[$?]"; }
repo() {
	git init -q r; cd r; mkdir src docs; seq 20 > a.txt; printf '*.log\n!keep.log\nbuild/\n' > .gitignore
	printf 'def one():\n    a = 1\n    b = 2\n    c = 3\n    d = 4\n    return a\n' > src/app.py; echo old > src/old.py; seq 100 130 > src/util.py
	git add .; git commit -qm first; later
	printf '\ndef two():\n    return 2\n' >> src/app.py; echo guide > docs/guide.md; git add .; git commit -qm second -m 'with a	body'; later
}
dirty() {
	sed -i 's/return a/return b/' src/app.py; rm src/old.py; echo new > new.txt; git add new.txt; echo more >> new.txt; git mv src/util.py src/tools.py
	mkdir -p build un/der; touch x.log keep.log build/out un/der/f src/extra
}
`

func needGit(t *testing.T) {
	t.Helper()
	if version, err := exec.Command("/usr/bin/git", "--version").Output(); err != nil || !bytes.HasPrefix(version, []byte("git version 2.39.")) {
		cmdtest.Missing(t, "git 2.39")
	}
}

// TestGitAnswersAsTheRealOne compares the stdout and exit codes of each line of testdata/git.cases.
func TestGitAnswersAsTheRealOne(t *testing.T) {
	bash := realBash(t)
	needGit(t)
	cases, err := os.ReadFile("testdata/git.cases")
	if err != nil {
		t.Fatal(err)
	}
	for script := range strings.Lines(string(cases)) {
		compare(t, bash, gitSetup+script, nil)
	}
}
