package main

import (
	"embed"
	"encoding/json"
	"slices"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

//go:embed driver/*.cjs
var driverFiles embed.FS

// installDriver makes a scratch folder of the task's, with the named files of
// the driver and those that they all require.
func installDriver(t *pdk.Task, names ...string) (abi.Scratch, error) {
	scratch, err := t.Scratch("")
	if err != nil {
		return scratch, err
	}
	for _, name := range slices.Concat(names, []string{"loader.cjs", "report.cjs", "source.cjs", "stdio.cjs", "tokens.cjs"}) {
		source, err := driverFiles.ReadFile("driver/" + name)
		if err == nil {
			err = t.WriteFile(scratch.Path+"/"+name, source)
		}
		if err != nil {
			return scratch, err
		}
	}
	return scratch, nil
}

// readJSON decodes a file that the driver has left in its folder.
func readJSON(t *pdk.Task, path string, v any) error {
	data, err := t.ReadFile(path)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, v)
}

// lastWords returns the end of a process's stderr, to say why it failed.
func lastWords(t *pdk.Task, p *pdk.Process) []byte {
	const enough = 2 << 10
	if p.Refresh() != nil {
		return nil
	}
	text, _ := t.ReadLog(p.Stderr.Handle, p.Stderr.End-enough, p.Stderr.End) // the failure is told without it
	return text
}
