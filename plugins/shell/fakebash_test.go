package main

import (
	"fmt"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/abi/pdk/pdktest"
)

// bash stands in for an interactive bash that has hooks.bash: it prints the same
// marks and keeps the same files. Its commands are echo, cd, export, exit, false,
// sleep, which runs until it is interrupted, and hang, which ignores signals.
type bash struct {
	*pdktest.Process
	host    *pdktest.Host
	scratch string
	// restored is the script with which the plugin brought back an earlier shell.
	restored string

	dir, exports string
	revision     int
	nonce        string // of the exec in progress
	job          string // the command in the foreground
}

// rig is the plugin with scripted shells.
type rig struct {
	*pdktest.Host
	t      *testing.T
	shells []*bash
}

func newRig(t *testing.T) *rig {
	r := &rig{Host: pdktest.New(t), t: t}
	r.OnSpawn(func(c pdktest.Command) pdktest.Outcome {
		b := &bash{host: r.Host, scratch: path.Dir(c.Args[1]), dir: path.Join("/", c.Dir)}
		if c.Dir == "" {
			b.dir = pdktest.Workspace
		}
		if r.Exists(b.scratch + "/restore") {
			b.restored = r.ReadFile(b.scratch + "/restore")
		}
		r.shells = append(r.shells, b)
		return pdktest.Outcome{Running: true, Stdout: b.report(promptMark, 0) + "$ ", OnInput: b.read, OnSignal: b.signalled}
	})
	return r
}

func (b *bash) report(mark string, code int) string {
	return fmt.Sprintf("%s%d;%d;%s\a", mark, code, b.revision, b.dir)
}

var (
	beginCall   = regexp.MustCompile(`__sandhost_begin (\w+) (\w+) `)
	beginFolder = regexp.MustCompile(` -P '?([^';]+)`)
)

func (b *bash) read(p *pdktest.Process, input string) {
	b.Process = p
	switch line, entered := strings.CutSuffix(input, "\r"); {
	case b.job != "" || !entered:
		b.Print(strings.ReplaceAll(input, "\r", "\r\n"))
	case line == clearLine+typedLine:
		script := b.host.ReadFile(b.scratch + "/run")
		halves := beginCall.FindStringSubmatch(script)
		if folder := beginFolder.FindStringSubmatch(script); folder != nil {
			b.dir, b.revision = folder[1], b.revision+1
		}
		b.nonce = halves[1] + halves[2]
		b.Print(typedLine + "\r\n" + beginMark(b.nonce))
		b.run(b.host.ReadFile(b.scratch + "/command"))
	default:
		b.Print(line + "\r\n" + lineMark)
		b.run(line)
	}
}

func (b *bash) run(line string) {
	code := 0
	for command := range strings.SplitSeq(line, "; ") {
		switch name, argument, _ := strings.Cut(command, " "); name {
		case "echo":
			b.Print(argument + "\r\n")
		case "cd":
			b.dir, b.revision = argument, b.revision+1
		case "export":
			b.exports, b.revision = b.exports+"declare -x "+argument+"\n", b.revision+1
		case "false":
			code = 1
		case "exit":
			b.Print(b.report(exitMark, 3))
			b.Exit(3)
			return
		case "sleep", "hang":
			b.job = name
			b.SetBusy(true)
			return
		}
	}
	b.finish(code)
}

// finish ends the command line, and shows a prompt.
func (b *bash) finish(code int) {
	marks := b.report(promptMark, code) + "$ "
	if b.nonce != "" {
		marks = b.report(endMark(b.nonce), code) + marks
	}
	b.job, b.nonce = "", ""
	b.host.WriteFile(b.scratch+"/exports", b.exports+"\x00")
	b.SetBusy(false)
	b.Print(marks)
}

func (b *bash) signalled(_ *pdktest.Process, signal string) {
	if signal == "SIGINT" && b.job == "sleep" {
		b.finish(130)
	}
}
