package main

import (
	"fmt"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

const infoTimeout = 30 * time.Second

type packageInfo struct {
	Name    string `json:"name"`
	Version string `json:"version"`
}

type runtimeInfo struct {
	NodeVersion        string        `json:"node_version"`
	NpmVersion         string        `json:"npm_version"`
	SupportedLanguages []string      `json:"supported_languages"`
	Description        string        `json:"description"`
	RuntimeDirectory   *string       `json:"runtime_directory"`
	GlobalNpmDirectory *string       `json:"global_npm_directory"`
	RuntimePackages    []packageInfo `json:"runtime_packages"`
	GlobalPackages     []packageInfo `json:"global_packages"`
	Error              *string       `json:"error"`
	AvailableVersions  []string      `json:"available_versions"`
	CurrentVersion     *string       `json:"current_version"`
}

func info(t *pdk.Task, _ struct{}) (runtimeInfo, error) {
	out := runtimeInfo{
		SupportedLanguages: []string{language}, Description: "Runs JavaScript on Node.js, as a script or in a session that keeps its variables.",
		RuntimePackages: []packageInfo{}, GlobalPackages: []packageInfo{},
	}
	if err := out.probe(t); err != nil {
		out.Error = new(err.Error())
	}
	all, err := pdk.Do(t, abi.RuntimeList, abi.RuntimeArgs{Family: abi.FamilyNode})
	out.AvailableVersions = usableNames(all)
	return out, err
}

// probe fills in what only the default Node itself can tell.
func (out *runtimeInfo) probe(t *pdk.Task) error {
	node, err := findNode(t, "")
	if err != nil {
		return err
	}
	out.CurrentVersion = &node
	scratch, err := installDriver(t, "info.cjs")
	if err != nil {
		return err
	}
	p, err := t.Spawn(abi.SpawnArgs{
		Family: abi.FamilyNode, Runtime: node, Args: []string{scratch.Path + "/info.cjs"}, Timeout: pdk.Millis(infoTimeout),
	}, nil)
	if err != nil {
		return err
	}
	if err := p.Wait(0); err != nil {
		return err
	}
	if p.ExitCode != 0 {
		return fmt.Errorf("%s ended with code %d while listing packages: %s", node, p.ExitCode, lastWords(t, p))
	}
	return readJSON(t, scratch.Path+"/info.json", out)
}
