package main

import (
	_ "embed"
	"strconv"
	"time"

	"github.com/sandhost/sandhost/abi/pdk"
)

// python is the language of the kernels that this file applies to.
const python = "python"

// Each of these defines install(shell).
var (
	//go:embed python/imports.py
	importsSource string
	//go:embed python/descriptors.py
	descriptorsSource string
	//go:embed python/threads.py
	threadsSource string
	//go:embed python/awaits.py
	awaitsSource string
)

// preparePython adapts a new kernel. One that is not ipykernel may refuse, and still runs code.
func (k *kernel) preparePython(t *pdk.Task, deadline time.Time) error {
	code := ""
	for _, source := range []string{importsSource, descriptorsSource, threadsSource, awaitsSource} {
		// A namespace of its own keeps the user's clean.
		code += `exec(compile(` + pythonString(source+"\ninstall(shell)\n") + `, "<sandhost>", "exec"), {"__name__": "sandhost", "shell": get_ipython()})` + "\n"
	}
	answer, err := k.runSilently(t, code, deadline)
	if err == nil && answer.Status != statusOK {
		t.Logf("warn", "a Python kernel runs without Sandhost's set-up, which failed: %s", answer.Evalue)
	}
	return err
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
