package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"os/signal"
	"strings"
	"syscall"
	"time"
	"unicode/utf8"
)

// maxProgram is the most that a server takes in one request.
const maxProgram = 16 << 20

// Program is a local file of code to run in the sandbox.
type Program struct {
	File string
	// Language is empty to go by the file's extension or shebang.
	Language string
	// Session keeps variables between runs, if it is set.
	Session string
	// Timeout is 0 for the most that the language allows.
	Timeout time.Duration
	// PlotDir is the local folder for images.
	PlotDir string
}

type codeRequest struct {
	Language  string `json:"language"`
	Code      string `json:"code"`
	Timeout   int    `json:"timeout,omitempty"`
	SessionID string `json:"session_id,omitempty"`
}

// Run runs a program, prints what it makes as that comes, and returns its exit code.
func (c *Client) Run(ctx context.Context, p Program) (int, error) {
	data, err := readFile(p.File, maxProgram)
	if err != nil {
		return 0, err
	}
	code := strings.TrimPrefix(string(data), "\uFEFF")
	var info struct {
		Languages []language `json:"languages"`
	}
	if err := c.call(ctx, "/v1/code/info", nil, &info); err != nil {
		return 0, err
	}
	l, err := p.language(info.Languages, code)
	l.MaxTimeout = cmp.Or(l.Details.MaxTimeout, l.MaxTimeout)
	seconds := int(math.Ceil(p.Timeout.Seconds()))
	switch {
	case err != nil:
		return 0, err
	case l.Name == shell && p.Session != "":
		return 0, errors.New("a shell script keeps no state, so --session does not apply; for a lasting shell use sandhost attach")
	case l.Name == shell:
		return c.Exec(ctx, Command{Script: Script(code), Timeout: p.Timeout})
	case !utf8.ValidString(code):
		return 0, fmt.Errorf("%s is not UTF-8 text", p.File)
	case l.MaxTimeout > 0 && seconds > l.MaxTimeout:
		return 0, fmt.Errorf("%s may run for %d s at most; for longer use sandhost cp and sandhost exec", l.Name, l.MaxTimeout)
	}
	request := codeRequest{Language: l.Name, Code: code, Timeout: cmp.Or(seconds, l.MaxTimeout), SessionID: p.Session}
	printer := &printer{client: c, plots: plotFiles{dir: p.PlotDir, program: p.File}}
	result, hint, err := c.execute(ctx, l, request, printer.print)
	if errors.Is(err, syscall.EPIPE) {
		return exitSignal + int(syscall.SIGPIPE), nil
	} else if err != nil {
		return 0, err
	}
	if err := printer.finish(result); err != nil {
		return 0, err
	}
	if hint != "" {
		c.note("%s", hint)
	}
	if result.Status == "timeout" {
		c.note("%s was stopped after its timeout of %d s", p.File, request.Timeout)
	}
	return result.exitCode(), nil
}

// execute returns the code's result and the server's hint. Code outlives the
// request that started it, so on a signal it is stopped if its language declares how.
func (c *Client) execute(ctx context.Context, l language, request codeRequest, onOutput func(output) error) (result codeResult, hint string, err error) {
	ctx, stop := signal.NotifyContext(ctx, stopSignals()...)
	defer stop()
	stoppable, ownSession := l.Details.Sessions != "", request.SessionID == ""
	if stoppable && ownSession {
		// Code can be stopped only through a session's name.
		request.SessionID = newSessionID()
		defer c.controlSession(ctx, l, http.MethodDelete, request.SessionID, "")
	}
	// Without this, a closed stdout would end the program and leave the code running.
	signal.Ignore(syscall.SIGPIPE)
	hint, err = c.stream(ctx, "/v1/code/execute", time.Duration(request.Timeout)*time.Second, request, &result, onOutput)
	switch {
	case err == nil || ctx.Err() == nil && !errors.Is(err, syscall.EPIPE):
		return result, hint, err
	case !stoppable:
		c.note("the code may go on until its timeout of %d s", request.Timeout)
	case !ownSession:
		c.controlSession(ctx, l, http.MethodPost, request.SessionID, "/interrupt")
	}
	return result, "", cmp.Or(ctx.Err(), err)
}

// controlSession acts on a session of the language, even if ctx has ended.
func (c *Client) controlSession(ctx context.Context, l language, method, session, action string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closePatience)
	defer cancel()
	// If this fails, the timeout ends the code, and idleness the session.
	if response, err := c.send(ctx, method, c.endpoint(l.Details.Sessions+"/"+url.PathEscape(session)+action, nil), "", nil); err == nil {
		_ = response.Body.Close()
	}
}
