package main

import (
	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

type result = abi.CodeResult[pdk.Text, any]

func status(p abi.Proc) string {
	switch {
	case p.TimedOut:
		return "timeout"
	case p.ExitCode != 0:
		return "error"
	}
	return "ok"
}

// finish waits for the process, and describes how it went.
func (db *database) finish(p *pdk.Process, code string) (*result, error) {
	if err := p.Wait(0); err != nil {
		return nil, err
	}
	return &result{
		Language: "sql", Code: code, Status: status(p.Proc), Outputs: []any{}, SessionID: db.Name,
		Stdout: p.StdoutText(), Stderr: p.StderrText(), ExitCode: p.ExitCode,
	}, nil
}

type executeInput struct {
	abi.CodeRequest
	SaveAs string `json:"save_as"`
}

func execute(t *pdk.Task, in executeInput) (*result, error) {
	db, err := open(t, in.CodeRequest)
	if err != nil {
		return nil, err
	}
	p, err := db.query(in.Code)
	if err != nil {
		return nil, err
	}
	out, err := db.finish(p, in.Code)
	if err != nil || in.SaveAs == "" || out.Status != "ok" {
		return out, err
	}
	rows, err := t.ReadLog(p.Stdout.Handle, 0, p.Stdout.End)
	if err != nil {
		return nil, err
	} else if int64(len(rows)) < p.Stdout.End {
		return nil, pdk.Invalid("save_as", "the SQL ran, but its %d bytes of rows are too many to save; the most is 8 MiB", p.Stdout.End)
	}
	return out, t.WriteFile("reports/"+in.SaveAs, rows)
}

type importInput struct {
	abi.CodeRequest
	File  string `json:"file"`
	Table string `json:"table"`
}

func importCSV(t *pdk.Task, in importInput) (*result, error) {
	// The plugin reads the file, and not sqlite3, so that the grant applies.
	rows, err := t.ReadFile("data/" + in.File)
	if abi.CodeOf(err) == abi.CodeNotFound {
		return nil, pdk.Invalid("file", "the workspace has no data/%s", in.File)
	} else if err != nil {
		return nil, err
	}
	db, err := open(t, in.CodeRequest)
	if err != nil {
		return nil, err
	}
	if err := t.WriteFile(db.State.Dir+"/import.csv", rows); err != nil {
		return nil, err
	}
	script := ".import import.csv " + in.Table // the manifest's pattern has checked the name
	p, err := db.start(script)
	if err != nil {
		return nil, err
	}
	return db.finish(p, script)
}
