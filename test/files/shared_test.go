package files_test

import (
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

// TestSharedFiles changes files that have other names, or that commands have open.
func TestSharedFiles(t *testing.T) {
	for _, level := range []string{harness.Isolation(), "virtual"} {
		s := harness.Start(t, harness.Options{Isolation: level})
		for name, test := range map[string]func(box){
			"EveryRouteKeepsLinksAndAppenders": everyRouteKeepsTheFile, "NoLineOfABusyLogIsLost": busyLog,
			"AWriterAtItsOwnPositionIsNotGarbled": positionedWriter, "AReaderKeepsTheOldContent": readerKeepsOld,
		} {
			t.Run(level+"/"+name, func(t *testing.T) {
				b := box{s, t, s.Workspace + "/" + name}
				b.Post(t, "/v1/bash/exec", J{"command": "mkdir " + name}).OK()
				test(b)
			})
		}
	}
}

func (b box) run(command string) harness.Reply {
	b.t.Helper()
	return b.Post(b.t, "/v1/bash/exec", J{"command": command, "exec_dir": b.dir}).OK(J{"exit_code": 0})
}

// whileWaiting runs a script, which can call pause once, and calls do at that point.
func (b box) whileWaiting(script string, do func()) {
	b.t.Helper()
	done := make(chan struct{})
	go func() {
		defer close(done)
		b.run("pause() { touch paused; until [ -e go ]; do sleep 0.01; done; }; " + script + "; rm paused go")
	}()
	harness.AwaitFile(b.t, b.at("paused"))
	do()
	b.put("go", "")
	<-done
}

func everyRouteKeepsTheFile(b box) {
	log := b.at("log")
	edit := func(fields J) {
		fields["path"] = log
		b.call(editorRoute, fields).OK()
	}
	for want, change := range map[string]func(){
		"1\n":       func() { b.call("replace", J{"file": log, "old_str": "one", "new_str": "1"}).OK() },
		"eleven\n":  func() { edit(J{"command": "str_replace", "old_str": "one", "new_str": "eleven"}) },
		"written\n": func() { b.call("write", J{"file": log, "content": "written\n"}).OK() },
		"u\n":       func() { b.upload("path", log, "file", "u\n").OK() },
		"one\n": func() {
			edit(J{"command": "insert", "insert_line": 0, "new_str": "top"})
			b.holds("log", "top\none\n")
			edit(J{"command": "undo_edit"})
		},
	} {
		b.whileWaiting("rm -f log link; { echo one; pause; echo later; } >>log", change)
		b.holds("log", want+"later\n")

		b.run("echo one >log; ln log link")
		change()
		b.holds("link", want)
		b.run("test log -ef link")
	}
}

func busyLog(b box) {
	for _, script := range []string{
		`i=0; until [ -e go ]; do echo $((++i)); %s done >>log`,
		`i=0; until [ -e go ]; do echo $((++i)) >>log; %s done`,
	} {
		// Nothing can pause an unconfined writer, so a file is shortened only between its lines.
		for _, rest := range []string{"sleep 0.005;", ""} {
			if rest == "" && b.Isolation == harness.None {
				continue
			}
			b.whileWaiting("echo short >log; touch paused; "+fmt.Sprintf(script, rest)+"; echo $i >count", func() {
				for range 5 {
					b.call("replace", J{"file": b.at("log"), "old_str": "short", "new_str": "much longer"}).OK(J{"replaced_count": 1})
					b.call("replace", J{"file": b.at("log"), "old_str": "much longer", "new_str": "short"}).OK(J{"replaced_count": 1})
				}
			})
			b.run("{ echo short; seq $(cat count); } | cmp - log").OK(J{"stdout": ""})
		}
	}
}

func positionedWriter(b box) {
	if runtime.GOOS != "linux" {
		b.t.Skip("only Linux tells who has a file open")
	}
	b.whileWaiting("{ echo one; pause; echo later; } >log", func() {
		b.fails("replace", J{"file": b.at("log"), "old_str": "one", "new_str": "eleven"}, "conflict", "without append")
		b.fails(editorRoute, J{"command": "insert", "path": b.at("log"), "insert_line": 1, "new_str": "end"}, "conflict", "without append")
		b.call("replace", J{"file": b.at("log"), "old_str": "one", "new_str": "two"}).OK()
	})
	b.holds("log", "two\nlater\n")
	b.whileWaiting("{ pause; echo later; } >empty", func() {
		b.fails(editorRoute, J{"command": "insert", "path": b.at("empty"), "insert_line": 0, "new_str": "top"}, "conflict", "without append")
	})
}

// A shell reads a script as it runs it.
func readerKeepsOld(b box) {
	if runtime.GOOS != "linux" {
		b.t.Skip("only Linux tells who has a file open")
	}
	b.run("echo old >script")
	reader, err := os.Open(b.at("script"))
	b.must(err)
	defer reader.Close()
	b.call("replace", J{"file": b.at("script"), "old_str": "old", "new_str": "newer"}).OK()
	if got, _ := io.ReadAll(reader); strings.TrimSpace(string(got)) != "old" {
		b.t.Errorf("the reader got %q", got)
	}
	b.holds("script", "newer\n")
}
