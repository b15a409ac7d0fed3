package main

import (
	"embed"
	"strconv"
	"time"

	"github.com/sandhost/sandhost/abi/pdk"
)

// python is the language of the kernels that this file applies to.
const python = "python"

// pythonFiles each adapt a kernel in one way, with a function named install.
//
//go:embed python/*.py
var pythonFiles embed.FS

// preparePython adapts a new kernel. One that is not ipykernel may refuse, and still runs code.
func (k *kernel) preparePython(t *pdk.Task, deadline time.Time) error {
	code := ""
	// The order matters: descriptors writes through journal's streams, and busy
	// takes the threads that were started before it for the kernel's own.
	for _, step := range []struct{ file, args string }{
		{"imports", "shell"},
		{"directory", "shell, " + pythonString(k.folderFile())},
		{"surrogates", "shell"},
		{"widgets", "shell"},
		{"journal", "shell, " + pythonString(k.Folder)},
		{"descriptors", "shell"},
		{"threads", "shell"},
		{"awaits", "shell"},
		{"shutdown", "shell"},
		{"busy", "shell, " + pythonString(k.busyFile())},
	} {
		install, err := installCode(step.file, step.args)
		if err != nil {
			return err
		}
		code += install
	}
	answer, err := k.runSilently(t, code, deadline)
	if err == nil && answer.Status != statusOK {
		t.Logf("warn", "a Python kernel runs without Sandhost's set-up, which failed: %s", answer.Evalue)
	}
	return err
}

// installCode returns code that calls the install function of one of [pythonFiles].
func installCode(file, args string) (string, error) {
	source, err := pythonFiles.ReadFile("python/" + file + ".py")
	// A namespace of its own keeps the user's clean.
	return `exec(compile(` + pythonString(string(source)+"\ninstall("+args+")\n") + `, "<sandhost>", "exec"), {"__name__": "sandhost", "shell": get_ipython()})` + "\n", err
}

// chdir moves a Python kernel to a folder.
func (k *kernel) chdir(t *pdk.Task, dir string, deadline time.Time) error {
	path := pythonString(dir)
	answer, err := k.runSilently(t, `__import__("os").chdir(`+path+`); __import__("os").environ["PWD"] = `+path, deadline)
	if err == nil && answer.Status != statusOK {
		return pdk.Invalid("cwd", "the kernel cannot enter %s: %s", dir, answer.Evalue)
	}
	return err
}

// runSilently runs code that neither counts as a cell nor enters the history.
func (k *kernel) runSilently(t *pdk.Task, code string, deadline time.Time) (*reply, error) {
	id, err := k.send(t, k.Shell, "execute_request", executeRequest{Code: code, Silent: true})
	if err != nil {
		return nil, err
	}
	return k.awaitReply(t, id, deadline)
}

// pythonString quotes text. Python reads each of Go's escapes as Go does.
func pythonString(text string) string { return strconv.QuoteToASCII(text) }
