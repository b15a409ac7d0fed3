package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/sandhost/sandhost/runtimes/vsh"
)

// shellRun is what a script gave, by the clock of the process that ran it.
type shellRun struct {
	output string
	code   int
	took   time.Duration
}

// shellRunner runs a script in a shell that has already started.
type shellRunner func(script string) (shellRun, error)

func virtualShell(files map[string]string) (shellRunner, error) {
	sh, err := vsh.New(vsh.Options{Files: files, Env: map[string]string{"LC_ALL": "C.UTF-8"}})
	return func(script string) (shellRun, error) {
		start := time.Now()
		result, err := sh.Exec(context.Background(), script)
		return shellRun{result.Stdout + result.Stderr, result.ExitCode, time.Since(start)}, err
	}, err
}

// bashDriver speaks as justbash/driver.mjs does. A subshell spares each script the start of bash.
const bashDriver = `while IFS= read -r -d '' script; do
	start=${EPOCHREALTIME/./}
	(eval "$script") < /dev/null 2>&1
	printf '\0%d %d\0' $? $((${EPOCHREALTIME/./} - start))
done`

// peerShell starts a driver in the benchmark's folder.
func (b *bench) peerShell(argv ...string) (shellRunner, error) {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Env, cmd.Stderr = b.dir, []string{"PATH=" + os.Getenv("PATH"), "LC_ALL=C.UTF-8"}, os.Stderr
	scripts, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	b.later(func() { _, _ = scripts.Close(), cmd.Wait() })
	answers := bufio.NewReaderSize(stdout, 1<<20)
	return func(script string) (r shellRun, err error) {
		if _, err := io.WriteString(scripts, script+"\x00"); err != nil {
			return r, err
		}
		output, err := answers.ReadString(0)
		if err != nil {
			return r, err
		}
		_, err = fmt.Fscanf(answers, "%d %d\x00", &r.code, &r.took)
		return shellRun{strings.TrimSuffix(output, "\x00"), r.code, r.took * time.Microsecond}, err
	}, nil
}
