package vsh_test

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/runtimes/vsh"
)

// These tools are compared with a recording, as they would replace the machine's awk and yq.
func TestGawkAndYqAnswerAsTheRealOnes(t *testing.T) {
	for _, name := range []string{"testdata/gawk.recorded", "testdata/yq.recorded"} {
		data, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		lines := strings.Split(strings.TrimSpace(string(data)), "\n")
		setup := strings.TrimPrefix(lines[1], "setup ")
		for pair := range slices.Chunk(lines[2:], 2) {
			var want string
			if err := json.Unmarshal([]byte(pair[1]), &want); err != nil {
				t.Fatal(err)
			}
			got, err := newShell(t, vsh.Options{}).Exec(t.Context(), setup+"\n"+strings.TrimPrefix(pair[0], "$ "))
			if err != nil || got.ExitCode != 0 || got.Stdout != want {
				t.Errorf("%s\n got %d %q %q %v\nwant %q", pair[0], got.ExitCode, got.Stdout, got.Stderr, err, want)
			}
		}
	}
}

const someFiles = "mkdir -p a/s b o1 o2; echo 1 > a/x; echo 2 > b/y; echo 3 > a/s/z; echo a > f; "

func TestOptionsAndVariablesHaveTheirEffect(t *testing.T) {
	bash := realBash(t)
	for _, script := range []string{
		`tar cf t -C a x -C ../b y; tar xf t -C o1 x -C ../o2 y; find o1 o2 -type f | sort`,
		`tar cf t -C a x; tar xf t x -C o1 2>/dev/null; ls o1 x`,
		`for f in pax ustar gnu; do tar cf t --format=$f a/x; head -c 265 t | tail -c 8 | od -c; done`,
		`tar cf t a/x --exclude=x b; tar tf t`,
		`tar cf t --sort=name a --no-recursion b; tar tf t; tar tf t --no-recursion a`,
		`tar cf t a/x; echo 9 > a/x; ln a/x h; tar xf t --overwrite; cat h`,
		`A=1 env -S 'printf [%s] ${A} "" a"b c"\tb\_c \$x #d' -i z; env -u A -S '-i B=1 env'`,
		`nohup bash -c 'kill -HUP $$; echo alive' 2>/dev/null | cat`,
		`timeout 60 bash -c '(until [ -e go ]; do sleep 0.01; done; echo late) &' | (: > go; cat)`,
		`timeout --preserve-status 2 bash -c 'trap "trap \"\" TERM; echo bye; exit 3" TERM; sleep 60 & wait'; echo $?`,
		`timeout -s USR1 -k 0.1 2 bash -c 'trap "" USR1; sleep 60' 2>/dev/null; echo $?`,
		`QUOTING_STYLE=c ls f; SIMPLE_BACKUP_SUFFIX=.bak cp -b a/x f; ls f*; BLOCK_SIZE=1 du --apparent-size f`,
		`BASH_COMPAT=5.2 EXECIGNORE=; echo $BASH_COMPAT`,
		`ln -s ../f a/l; touch -d @5 f; touch -h -d @1000 a/l; cp -a a c; cp -Pp a/l m; tar cf t a; tar xf t -C o1; stat -c %Y c/l m o1/a/l f`,
		`TMOUT=0.1; read x < <(sleep 1); echo $?`,
		`jq -nc '"é\n" | test("é$"), sub("é$"; "b"), test("[$]"), test("^[[:alpha:]]")'`,
	} {
		compare(t, bash, someFiles+script, nil)
	}
}

func TestWhatIsMissingIsRefused(t *testing.T) {
	for _, script := range []string{
		`gawk 'BEGIN { x = 1; print SYMTAB["x"] }'`, `gawk 'BEGIN { print PROCINFO["pid"] }'`, `gawk 'BEGIN { print typeof (1) }'`,
		`gawk 'BEGIN { printf "%2$s %1$s", 1, 2 }'`, `gawk 'BEGIN { print 1 / 0 }'`, `gawk -v FIELDWIDTHS=x '{ print $1 }' f`,
		`yq -n '[] < []'`, `yq -C . f`, `yq -p lua . f`, `git stash`, `git --bare init`, `wget -r localhost`,
		`tar cf t --format=v7 f`, `tar caf t.tbz f`, `tar cf t a --exclude=x`, `tar cf t -f u f`, `TAR_OPTIONS=-v tar cf t f`,
		`echo -Ca | tar cf t -T -`, `tar cPf t $PWD/f; tar xPf t`, `sed --posix p f`, `grep -P '\X' f`, `RIPGREP_CONFIG_PATH=f rg a f`,
		`env -S '"a'`, `command time -f %I true`,
		`BASH_COMPAT=4.2; echo a`, `export EXECIGNORE='*/ls'; ls`, `env BASH_COMPAT=31 bash -c 'echo a'`, `f() { ls; }; EXECIGNORE='*/ls' f`, `EXECIGNORE='*/ls' ls`,
		`set -k`, `bash -t -c :`, `shopt -s compat31`, `echo ${BASH_ARGV[0]}`, `trap : CHLD`, `kill -STOP $$`,
	} {
		got, err := newShell(t, vsh.Options{}).Exec(t.Context(), someFiles+script)
		if err != nil || got.ExitCode == 0 || got.Stdout != "" || got.Stderr == "" {
			t.Errorf("%s: got %d %q %q %v", script, got.ExitCode, got.Stdout, got.Stderr, err)
		}
	}
}
