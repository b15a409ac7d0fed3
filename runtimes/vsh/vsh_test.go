package vsh_test

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandhost/sandhost/runtimes/vsh"
	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/workspace"
)

func TestOnlyFilesLastBetweenExecs(t *testing.T) {
	exec := oneShot(newShell(t, vsh.Options{Dir: "/project", Env: map[string]string{"A": "1"}}))
	exec.expect(t, `A=2; f() { :; }; set -u; cd /tmp; (sleep 0.01; echo late > /project/f) &> /dev/null &`, "")
	exec.expect(t, `echo $A $PWD $unset; type -t f; cat f`, "1 /project\nlate\n")
}

func TestSessionKeepsItsState(t *testing.T) {
	s := newShell(t, vsh.Options{Limits: command.Limits{Commands: 100, Memory: 1 << 20}}).NewSession()
	exec := executor(s.Exec)
	exec.expect(t, `A=2; f() { echo f$A; }; cd /tmp; exec 3> >(cat); false`, "")
	exec.expect(t, `echo $? $PWD; f; exit 3; echo no`, "1 /tmp\nf2\n")
	exec.expect(t, `echo $?; echo job >&3; exec 3>&-; wait $!; exec echo replaced`, "3\njob\nreplaced\n")
	exec.expectLimit(t, `g() { local A=3; while :; do :; done; }; g > /dev/null`, "Commands")
	exec.expectLimit(t, `x=a; while x=$x$x; do :; done`, "Memory")
	exec.expect(t, `unset x; kill $$; echo no`, "")
	exec.expect(t, `echo $?; f; sleep 999 &`, "143\nf2\n")

	var turns sync.WaitGroup
	for range 10 {
		turns.Go(func() { exec.expect(t, `n=$((n+1)); echo one`, "one\n") })
	}
	turns.Wait()
	ctx, cancel := context.WithCancel(t.Context())
	if _, err := s.Run(ctx, "echo; sleep 999", vsh.Streams{Stdout: onWrite(cancel)}); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled script gave %v", err)
	}
	exec.expect(t, `echo $n; jobs -r | wc -l`, "10\n1\n")
	s.Close()
	if _, err := s.Exec(t.Context(), ":"); err == nil {
		t.Error("a closed session ran a script")
	}
}

func TestIdleSessionUsesUpNoTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newShell(t, vsh.Options{}).NewSession()
		defer s.Close()
		for range 2 {
			if got, err := s.Exec(t.Context(), "sleep 50"); err != nil || got != (vsh.Result{}) {
				t.Errorf("got %+v, error %v", got, err)
			}
			time.Sleep(time.Hour)
		}
	})
}

type onWrite func()

func (f onWrite) Write(p []byte) (int, error) {
	f()
	return len(p), nil
}

func TestSessionDeliversWhatJobsPrintedMeanwhile(t *testing.T) {
	release, printed := make(chan struct{}), make(chan struct{})
	s := newShell(t, vsh.Options{Commands: []command.Command{{Name: "late", Run: func(c *command.Call) error {
		<-release
		defer close(printed)
		_, err := io.WriteString(c.Stdout, "late\n")
		return err
	}}}}).NewSession()
	defer s.Close()
	executor(s.Exec).expect(t, "late &", "")
	close(release)
	<-printed
	executor(s.Exec).expect(t, "echo now", "late\nnow\n")
}

func TestCommandsAreFilesInBin(t *testing.T) {
	sh := newShell(t, vsh.Options{Commands: []command.Command{{Name: "mine", Run: func(*command.Call) error { return nil }}}})
	oneShot(sh).expect(t, `echo : > /usr/bin/own; ls /bin | grep -cx 'mine\|sed\|bash'; echo /usr/bin/{mi,ow}n*; which mine; [ -x /bin/mine ] && ! rm /bin/mine && ! : > /bin/sed && echo kept`,
		"3\n/usr/bin/mine /usr/bin/own\n/usr/bin/mine\nkept\n")
	if entries, err := workspace.ReadDir(sh.FS(), "/bin"); err != nil || len(entries) > 1 {
		t.Errorf("the filesystem itself has %v in /bin, error %v", entries, err)
	}
}

func TestCommandsRunOthersWithTheirOwnStreams(t *testing.T) {
	sh := newShell(t, vsh.Options{Commands: []command.Command{{Name: "shout", Run: func(c *command.Call) error {
		if _, err := c.Exec(command.Child{Args: []string{"missing"}}); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("a missing program gave %v", err)
		}
		var out strings.Builder
		code, err := c.Exec(command.Child{Args: c.Args[1:], Env: []string{"A=a"}, Dir: "/tmp", Stdin: strings.NewReader("in\n"), Stdout: &out, Stderr: &out})
		if err == nil {
			_, err = io.WriteString(c.Stdout, strings.ToUpper(out.String()))
		}
		return errors.Join(err, command.Exit(code))
	}}}})
	oneShot(sh).expect(t, `shout sh -c 'cat | cat; echo $A$HOME $PWD >&2; exit 4'; echo $?; shout printf %s x`, "IN\nA /TMP\n4\nX")
}

func TestBadOptionsAreNamed(t *testing.T) {
	for want, o := range map[string]vsh.Options{
		`"a/b"`:   {Commands: []command.Command{{Name: "a/b"}}},
		"ftp":     {Network: &vsh.Network{Allow: []vsh.Rule{{Prefix: "ftp://example.invalid"}}}},
		"/dev/nu": {Files: map[string]string{"/dev/null/x": ""}},
	} {
		if _, err := vsh.New(o); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %s", err, want)
		}
	}
}

// TestRealScripts runs scripts of this machine here and in real bash.
func TestRealScripts(t *testing.T) {
	bash := realBash(t)
	const data = `printf 'one\ntwo\nthree\n' > a; printf 'one\n2\nthree\n' > b; gzip -k a b; `
	for name, script := range map[string]string{
		"/usr/bin/ldd":                    `bash s --help; bash s --version; bash s; bash s --bogus; bash s missing`,
		"/usr/bin/zgrep":                  data + `sh s -n t a.gz b.gz; sh s -c -e "it's" -e one a.gz; sh s -l 2 a.gz b.gz; sh s -i ONE < a.gz; sh s none a`,
		"/usr/bin/zdiff":                  data + `sh s a.gz b.gz; echo $?; sh s -u a.gz a; sh s --help`,
		"/usr/bin/gzexe":                  `sh s --help; sh s; sh s missing`,
		"/usr/bin/which":                  `sh s -a sed; sh s missing; echo $?; sh s -z`,
		"/usr/bin/tzselect":               `bash s --help; bash s --version; bash s extra`,
		"/usr/bin/savelog":                `sh s -h; echo x > log; sh s -q -l -c 3 log; cat log.0`,
		"/usr/bin/bashbug":                `sh s --help; sh s --version; sh s --bogus`,
		"/usr/sbin/add-shell":             `sh s`,
		"/usr/bin/sotruss":                `bash s --help; bash s -F; bash s --version`,
		"/etc/profile":                    `sed -i 's|/etc/|./etc/|g; s/$(id -u)/1000/' s; PS1=x; . ./s; echo "$PATH $PS1"`,
		"/etc/skel/.bashrc":               `sed -i 's|/usr/|./usr/|g; s|/etc/|./etc/|g' s; TERM=xterm bash --rcfile s -ic 'echo "$PS1" $HISTSIZE; shopt histappend'`,
		"/usr/lib/git-core/git-sh-prompt": `. ./s; declare -F; eval "$(declare -f)"; echo 'a b' > f; __git_eread f x; echo "$x"; PATH=; __git_ps1 '<' '>'; echo "$PS1"`,
	} {
		t.Run(name[1:], func(t *testing.T) {
			t.Parallel()
			text, err := os.ReadFile(name)
			if err != nil {
				t.Skip("this machine has no such script") // each system has its own
			}
			compare(t, bash, script, map[string]string{"s": string(text)})
		})
	}
}

func BenchmarkScripts(b *testing.B) {
	for name, script := range map[string]string{
		"Echo":         `echo hi`,
		"Loop":         `i=0; while [ $i -lt 100000 ]; do i=$((i+1)); done`,
		"Functions":    `f() { local x=$1; s+=${x%0}; }; for ((i=0; i<100000; i++)); do f $i; done`,
		"Arrays":       `declare -A A; for i in {1..50000}; do a+=($i); A[k$i]=$i; done; for k in "${!A[@]}"; do ((n+=A[$k])); done`,
		"Read":         `seq 100000 | while read -r a b; do [[ $a == *5 ]] && echo $a; done > /dev/null`,
		"Substitution": `for i in {1..2000}; do x=$(echo $i | tr 1 2); done`,
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if got, err := newShell(b, vsh.Options{}).Exec(b.Context(), script); err != nil || got.Stderr != "" {
					b.Fatal(got.Stderr, err)
				}
			}
		})
	}
}

func BenchmarkIdleSession(b *testing.B) {
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	newShell(b, vsh.Options{})
	before := heap()
	for b.Loop() {
		s := newShell(b, vsh.Options{}).NewSession()
		b.Cleanup(s.Close)
		if _, err := s.Exec(b.Context(), "echo hi | cat > f"); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric((heap()-before)/float64(b.N), "B/session")
}

func TestCommandsThatLookAtTheShell(t *testing.T) {
	for script, want := range map[string]string{
		`echo fish >a; rg fish`:                                                                              "a:fish\n",
		`echo fish >a; grep -r fish >b; echo $?; cat b`:                                                      "2\na:fish\n",
		`echo fish >a; grep fish <a >>a; grep -m1 fish a >>a; grep -c fish a >>a; cat a`:                     "fish\nfish\n2\n",
		`echo fish >a; rg fish >b; echo $?; cat b`:                                                           "0\na:fish\n",
		`echo fish >a; tar c . >b; tar tf b`:                                                                 "./\n./a\n",
		`echo fish >a; true | rg fish; echo $?`:                                                              "1\n",
		`yes | grep y | sed s/y/n/ | awk 1 | jq -R . | head -1`:                                              "\"n\"\n",
		`seq 3 | awk '{print | "sort -r"} END {close("sort -r"); "yes" | getline; print; system("echo z")}'`: "3\n2\n1\ny\nz\n",
		`seq 3 >a; { grep -m1 1; sed q; cat; } <a`:                                                           "1\n2\n3\n",
	} {
		shell := newShell(t, vsh.Options{})
		session := shell.NewSession()
		fresh, _ := shell.Exec(t.Context(), script)
		kept, _ := session.Exec(t.Context(), script)
		if session.Close(); fresh.Stdout != want || kept.Stdout != want {
			t.Errorf("%s: got %+v, and %+v in a session, want %q", script, fresh, kept, want)
		}
	}
}
