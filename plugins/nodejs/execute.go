package main

import (
	"cmp"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

const (
	language = "javascript"
	// defaultTimeout is for a calling plugin that gives none. Routes have theirs in plugin.toml.
	defaultTimeout = 30
)

type executeInput struct {
	Code      string            `json:"code"`
	Timeout   int               `json:"timeout"`
	Stdin     string            `json:"stdin"`
	Files     map[string]string `json:"files"`
	Stateful  bool              `json:"stateful"`
	SessionID string            `json:"session_id"`
	Cwd       string            `json:"cwd"`
	Version   string            `json:"version"`

	// notebook is set for a cell that another plugin sends, which may be typescript.
	notebook   *abi.CellOptions
	typescript bool
}

func (in executeInput) timeout() time.Duration { return pdk.Seconds(float64(in.Timeout)) }

func execute(t *pdk.Task, in executeInput) (*result, error) {
	if err := pdk.CheckTimeout("nodejs", in.Timeout, settings.MaxTimeout); err != nil {
		return nil, err
	}
	return run(t, in)
}

func run(t *pdk.Task, in executeInput) (*result, error) {
	var r *result
	err := checkFileNames(in.Files)
	if err == nil && in.Cwd != "" {
		in.Cwd, err = t.Dir("cwd", in.Cwd)
	}
	if err != nil {
		return nil, err
	}
	if in.Stateful || in.SessionID != "" {
		r, err = runCell(t, in)
	} else {
		r, err = runScript(t, in)
	}
	if err != nil {
		return nil, err
	}
	for _, out := range r.Outputs {
		if out.Type != "stream" { // text has been sent as it came
			t.Output(out)
		}
	}
	return r, nil
}

func executeCode(t *pdk.Task, in abi.CodeRequest) (*result, error) {
	if in.Cell != nil && in.Cell.User != "" {
		if _, err := t.ActAs("user", in.Cell.User); err != nil {
			return nil, err
		}
	}
	r, err := run(t, executeInput{
		Code: in.Code, Timeout: cmp.Or(max(in.Timeout, 0), defaultTimeout), Cwd: in.Cwd, Version: in.Runtime,
		Stateful: in.Stateful, SessionID: in.SessionID, notebook: in.Cell, typescript: in.Language == "typescript",
	})
	if err == nil && in.Cell != nil && t.Streaming() {
		r.Code, r.Outputs, r.Stdout, r.Stderr = "", []output{}, pdk.Text{}, pdk.Text{}
	}
	return r, err
}
