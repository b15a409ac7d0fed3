package main

import (
	"embed"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"sync"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// cellSeconds bounds a cell. A client's own timeout is a disconnect, which interrupts it.
const cellSeconds = 24 * 3600

// stopCausePrefix begins every [abi.Proc.StopCause], which an interpreter that was cut short as it started quotes.
const stopCausePrefix = "the sandbox was stopped"

// pythonFiles give a kernel the results that E2B's has. Each has a function named install.
//
//go:embed python/*.py
var pythonFiles embed.FS

var pythonSetup = sync.OnceValue(func() (code string) {
	for _, name := range []string{"formats", "charts"} {
		source, _ := pythonFiles.ReadFile("python/" + name + ".py") // it is embedded
		// A namespace of its own keeps the user's clean. Python reads each of Go's escapes as Go does.
		code += fmt.Sprintf("exec(compile(%s, '<e2b>', 'exec'), {'__name__': 'e2b', 'shell': get_ipython()})\n", strconv.QuoteToASCII(string(source)+"\ninstall(shell)\n"))
	}
	return code
})

func init() { route("run_code", 0, runCode) }

type codeInput struct {
	Code     string            `json:"code"`
	Context  string            `json:"context_id"`
	Language string            `json:"language"`
	Env      map[string]string `json:"env_vars"`
}

func runCode(t *pdk.Task, in codeInput) (any, error) {
	if in.Context != "" && in.Language != "" {
		return nil, badRequest("Only one of context_id or language can be provided")
	}
	for name, value := range in.Env {
		if name == "" || strings.ContainsAny(name, "=\x00") || strings.Contains(value, "\x00") {
			return nil, badRequest(`the variable %.100q cannot be set: a name has no "=", and neither it nor a value has a NUL`, name)
		}
	}
	if in.Context == "" {
		language, err := findLanguage(t, in.Language)
		if err != nil {
			return nil, err
		}
		in.Context = defaultContextID + language.Name
	}
	c, err := findContext(t, in.Context)
	if err == nil && c.Cells == 0 { // first cells that come at once must agree on the session's name
		c, err = changeContext(t, in.Context, func(*codeContext) {})
	}
	if err != nil {
		return nil, err
	}
	language, err := findLanguage(t, c.Language)
	if err != nil {
		return nil, err
	}
	who, err := findUser(t, "")
	if err != nil {
		return nil, err
	}
	if err := checkCellOptions(t, language, who, in.Env); err != nil {
		return nil, err
	}
	request := abi.CodeRequest{
		Language: language.Name, Runtime: language.Runtime, Code: in.Code, Timeout: cellSeconds, Cwd: c.Cwd, Stateful: true, SessionID: c.Session,
		Cell: &abi.CellOptions{User: who.spawnAs(), Env: in.Env},
	}
	if c.Cells > 0 && language.Close != "" {
		request.Cwd = "" // the session has its folder, which its code may have changed
	}
	if language.Name == langPython {
		request.Cell.Setup = pythonSetup()
	}
	return nil, callLanguage(t, c, language, request)
}

// checkCellOptions refuses a user or variables that a language's handler would ignore.
func checkCellOptions(t *pdk.Task, language abi.Language, who account, env map[string]string) error {
	if language.Cells {
		return nil
	}
	if len(env) > 0 {
		return badRequest("%s runs in the plugin %q, which cannot be given envs for one execution; set them for the sandbox", language.Name, language.Plugin)
	}
	own, err := lookUpUser(t, "")
	if err == nil && who.Image && own.Name != who.Name {
		return badRequest("%s runs in the plugin %q, which would run it as %q instead of %q; use a template whose own user is %[4]q",
			language.Name, language.Plugin, own.Name, who.Name)
	}
	return err
}

// languageReply is the envelope with which a language's handler ends.
type languageReply struct {
	Message string `json:"message"`
	Hint    string `json:"hint"`
	Data    *struct {
		Status   string       `json:"status"`
		ExitCode int          `json:"exit_code"`
		Count    int          `json:"execution_count"`
		Outputs  []cellOutput `json:"outputs"`
		// These have what earlier cells put out after their end.
		LateOutputs []cellOutput `json:"late_outputs"`
		LateStdout  string       `json:"late_stdout"`
		LateStderr  string       `json:"late_stderr"`
	} `json:"data"`
}

func callLanguage(t *pdk.Task, c *codeContext, language abi.Language, request abi.CodeRequest) error {
	input, err := json.Marshal(request)
	if err != nil {
		return err
	}
	reply, _, err := pdk.Exchange(t, abi.PluginCall, abi.CallArgs{Plugin: language.Plugin, Handler: language.Handler, Stream: true}, input)
	if err != nil {
		return err
	}
	var whole languageReply
	if !reply.Streamed {
		if err := decodeLog(t, reply.Body.Handle, 0, reply.Body.End, &whole); err != nil {
			return err
		}
		if (reply.Status == 400 || reply.Status == 422) && request.Stateful && strings.Contains(whole.Message, "stateful") {
			// A language with no sessions refuses that field, and runs nothing.
			request.Stateful, request.SessionID, request.Cwd = false, "", c.Cwd
			return callLanguage(t, c, language, request)
		}
		if reply.Status == 503 && strings.Contains(whole.Message, stopCausePrefix) {
			// To the SDKs, 502 means that the sandbox is gone.
			return fail(502, "the sandbox was killed while the request was in progress: %s", whole.Message)
		} else if reply.Status != 200 {
			return fail(reply.Status, "%s", strings.TrimSpace(whole.Message+" "+whole.Hint))
		}
	}
	out, err := openCell(t, c)
	if err != nil {
		return err
	}
	if reply.Streamed {
		whole, err = out.relay(reply.Body.Handle)
	} else if whole.Data != nil {
		for _, output := range whole.Data.Outputs {
			out.output(output)
		}
	}
	out.finish(whole, err)
	return nil
}
