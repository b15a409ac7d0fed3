package broker

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/broker/handle"
	"github.com/sandhost/sandhost/host/internal/manifest"
	"github.com/sandhost/sandhost/host/internal/sandbox"
)

// filter is a loaded plugin with a [manifest.Filter], and what its setup has asked for.
type filter struct {
	*generation
	abi.FilterSetup
	match []*regexp.Regexp
}

// loadFilter compiles the module, checks its handlers and runs its setup, once for each generation.
func (g *generation) loadFilter() (*filter, error) {
	if g.filter != nil {
		return g.filter, nil
	}
	if _, err := g.pick(nil); err != nil {
		return nil, err
	}
	f := &filter{generation: g}
	if err := cmp.Or(g.checkHandlers(), f.setUp()); err != nil {
		return nil, err
	}
	g.filter = f
	return f, nil
}

func (f *filter) setUp() error {
	if f.Manifest.Filter.Setup == "" {
		return nil
	}
	tester := &handlerTester{generation: f.generation, timeout: time.Duration(f.Limits.Time)}
	defer tester.close()
	trial := tester.run(manifest.HandlerUse{Name: f.Manifest.Filter.Setup, Request: true})
	if trial.status == 0 {
		return errors.New("the filter's setup crashed, or ended without a reply")
	} else if trial.status != http.StatusOK {
		return errors.New(failureIn(trial.status, trial.body))
	}
	// A misspelt field, or an envelope around them, would drop the masks in silence.
	decoder := json.NewDecoder(bytes.NewReader(trial.body))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&f.FilterSetup); err != nil {
		return fmt.Errorf("the reply of the filter's setup: %w", err)
	}
	if !slices.Contains([]abi.Hear{abi.HearAll, abi.HearText, abi.HearNone}, f.Hear) {
		return fmt.Errorf("the filter's setup asks to hear %.64q, which this host does not know", f.Hear)
	}
	for _, pattern := range f.Match {
		matcher, err := regexp.Compile(pattern)
		if err != nil {
			return fmt.Errorf("the filter's setup: %q: %w", pattern, err)
		}
		f.match = append(f.match, matcher)
	}
	return nil
}

// hears reports whether the filter wants to be asked about a request with these texts.
func (f *filter) hears(texts []abi.RunText) bool {
	if f.Hear == abi.HearNone || f.Hear == abi.HearText && len(texts) == 0 {
		return false
	}
	return len(f.match) == 0 || slices.ContainsFunc(f.match, func(matcher *regexp.Regexp) bool {
		return slices.ContainsFunc(texts, func(t abi.RunText) bool { return matcher.MatchString(t.Text) })
	})
}

// question is one run of a filter's handler.
type question struct {
	handler string
	sandbox *sandbox.Sandbox
	request abi.Request
	// input returns the payload. It may give the task handles.
	input func(*handle.Holder) (any, error)
	// skipFilters has the filters whose own calls have led here.
	skipFilters []string
	depth       int
}

// ask returns the filter's verdict. Its error is the answer to the request, which must not go on.
func (f *filter) ask(ctx context.Context, q question) (abi.Verdict, error) {
	limited, cancel := context.WithTimeout(ctx, time.Duration(f.Limits.Time))
	defer cancel()
	verdict, err := f.run(limited, q)
	switch {
	case err == nil:
		return verdict, nil
	case ctx.Err() != nil:
		return verdict, handle.ErrCancelled
	case q.sandbox.Stopped.Load():
		return verdict, sandbox.ErrStopped
	case limited.Err() != nil:
		err = fmt.Errorf("it gave no verdict within %v, which is plugins.%s.limits.time", f.Limits.Time, f.Name)
	}
	return verdict, f.failed(err)
}

// failed refuses a request because the filter is at fault. The cause is for the operator, as it may quote the filter's settings.
func (f *filter) failed(cause error) error {
	f.log.Error("a filter failed, so a request is refused", "error", cause)
	return abi.Errorf(abi.CodeUnavailable, "refused, because the filter %q failed; the server's log has the cause", f.Name)
}

func (f *filter) run(ctx context.Context, q question) (verdict abi.Verdict, _ error) {
	h := handler{plugin: f.generation, name: q.handler, isFilter: true}
	own := &Passage{skipFilters: append(slices.Clip(q.skipFilters), f.Name)}
	pending, err := h.start(ctx, Request{Sandbox: q.sandbox, Request: q.request, depth: q.depth}, own, func(holder *handle.Holder) ([]byte, error) {
		input, err := q.input(holder)
		if err != nil {
			return nil, err
		}
		return abi.EncodeFrame(input, nil)
	})
	if err != nil {
		return verdict, err
	}
	var reply wholeReply
	if err := cmp.Or(pending.Finish(ctx, &reply), reply.err); err != nil {
		return verdict, err
	}
	if reply.status == http.StatusForbidden {
		return abi.Verdict{Action: abi.ActionRefuse, Reason: failureIn(reply.status, reply.body)}, nil
	} else if reply.status != http.StatusOK {
		return verdict, errors.New(failureIn(reply.status, reply.body))
	}
	if err := json.Unmarshal(reply.body, &verdict); err != nil {
		return verdict, fmt.Errorf("its reply is no verdict: %w", err)
	}
	if !slices.Contains([]abi.Action{abi.ActionPass, abi.ActionRefuse, abi.ActionHold}, verdict.Action) {
		return verdict, fmt.Errorf(`its verdict has the action %.64q, and not "pass", "refuse" or "hold"`, verdict.Action)
	}
	return verdict, nil
}

// failureIn returns the message of a reply that is a failure.
func failureIn(status int, body []byte) string {
	var envelope struct{ Message string }
	_ = json.Unmarshal(body, &envelope) // then it has no message
	return cmp.Or(envelope.Message, fmt.Sprintf("it replied with the status %d", status))
}

// wholeReply is the [Client] of a filter's handler.
type wholeReply struct {
	status int
	body   []byte
	err    error
}

var errNoVerdict = errors.New("a filter must give a whole reply, not a stream")

func (r *wholeReply) Reply(status int, _ map[string]string, render func(io.Writer) error) {
	r.status, r.err = status, render(r)
}

func (r *wholeReply) Write(p []byte) (int, error) {
	if len(r.body)+len(p) > abi.MaxFrame {
		return 0, fmt.Errorf("its reply has more than %d bytes", abi.MaxFrame)
	}
	r.body = append(r.body, p...)
	return len(p), nil
}

func (*wholeReply) Stream(int, map[string]string) (Sink, error) { return nil, errNoVerdict }
func (*wholeReply) WebSocket() (Socket, error)                  { return nil, errNoVerdict }
