package client

import (
	"fmt"
	"image/png"
	"os"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

// perlAddOn is known to the client only through /v1/code/info.
const perlAddOn = `
[runtimes.perl]
command = ["perl", "{file}"]
aliases = ["camel"]
`

func (u *user) run(file, code string, flags ...string) *process {
	harness.WriteFile(u.t, u.local(file), code)
	return u.command(append([]string{"run", file}, flags...)...)
}

func TestRun(t *testing.T) {
	t.Parallel()
	harness.Need(t, "perl")
	server := startServer(t, perlAddOn)

	scenario(t, server, "shell", func(_ *testing.T, u *user) {
		p := u.run("a.sh", "read -r name; echo hi $name; echo oh >&2; exit 3")
		p.Stdin = strings.NewReader("you\n")
		p.exits(3).prints("hi you\n", "oh\n")
		u.run("plain", "#!/bin/sh\necho plain").exits(0).prints("plain\n", "")
		u.run("a.sh", "true", "--session", "s").fails("keeps no state")
	})

	scenario(t, server, "an add-on", func(_ *testing.T, u *user) {
		const code = `print "out"; print STDERR "err"; exit 4;`
		u.run("a.pl", code).exits(4).prints("out", "err")
		u.run("a.camel", code).exits(4).prints("out", "err")
		u.run("a.txt", code, "--language", "Perl").exits(4).prints("out", "err")
		u.run("tool", "#!/usr/bin/env -S perl -w\n"+code).exits(4).prints("out", "err")
		u.run("a.pl", "sleep 600", "--timeout", "1").exits(124)
		u.run("a.pl", "", "--timeout", "25h").fails("86400 s at most")
		u.run("a.txt", code).fails("perl")
		u.run("a.pl", code, "--language", "cobol").fails(`no language "cobol"`)
		u.command("run", "absent.pl").fails("no such file")
	})

	scenario(t, server, "node", func(t *testing.T, u *user) {
		harness.Need(t, "node")
		p := u.run("tool", "#!/usr/bin/env node\nconsole.log('before'); throw new Error('bo' + 'om')").exits(1)
		if p.stdout.String() != "before\n" || strings.Count(p.stderr.String(), "Error: boom") != 1 {
			t.Errorf("printed %q and %q, want the error once", &p.stdout, &p.stderr)
		}
	})

	scenario(t, server, "python", func(t *testing.T, u *user) {
		harness.NeedPython(t, "")
		python := func(code string, flags ...string) *process {
			return u.run("a.py", code, append(flags, "--session", "s")...)
		}
		python("x = 6\nprint('set')").exits(0).prints("set\n", "")
		python("x * 7").exits(0).prints("42\n", "")
		python("import sys\nsys.exit(5)").exits(5).prints("", "")
		python("sys.exit()").exits(0).prints("", "")
		if said := python("1 / 0").exits(1).stderr.String(); strings.Count(said, "ZeroDivisionError: division by zero") != 1 || strings.Contains(said, "\x1b") {
			t.Errorf("the traceback is %q", said)
		}

		const sleeper = "import os, time\nprint(os.getpid(), file=open(%q, 'w'), flush=True)\ntime.sleep(600)"
		interrupt := func(p *process, file string) int {
			p.start()
			pid := u.server.AwaitPIDs(t, u.remote(file), 1)[0]
			_ = p.Process.Signal(os.Interrupt)
			p.exits(130)
			return pid
		}
		harness.AwaitEnd(t, interrupt(u.run("a.py", fmt.Sprintf(sleeper, "once")), "once"))
		interrupt(python(fmt.Sprintf(sleeper, "kept")), "kept")
		python("x").exits(0).stdout.await(t, "6")
		if left := server.Get(t, "/v1/jupyter/sessions").OK(); left.Len("data.sessions") != 1 {
			t.Errorf("want only the named session: %s", left.Body)
		}

		harness.WriteFile(t, u.local("out/a-1.png"), "older")
		p := python("import matplotlib.pyplot as plt\nplt.plot([1, 2])\nplt.show()", "--plots", "out").exits(0)
		p.stderr.await(t, "saved out/a-2.png")
		wantFile(t, u.local("out/a-1.png"), "older")
		plot, err := os.Open(u.local("out/a-2.png"))
		if err != nil {
			t.Fatal(err)
		}
		defer plot.Close()
		if _, err := png.Decode(plot); err != nil {
			t.Errorf("the plot is no PNG: %v", err)
		}
	})
}
