package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

const (
	installSeconds = 300
	// maxInstallOutput is how many characters of each stream are kept with the skill.
	maxInstallOutput = 2000
)

// installers are run in a skill's folder, if that has their file. No word of theirs needs quotes.
var installers = []struct{ file, command string }{
	{"requirements.txt", "python3 -m pip install -r requirements.txt"},
	{"package.json", "npm install"},
}

type installation struct {
	Command []string `json:"command"`
	Success bool     `json:"success"`
	Stdout  string   `json:"stdout"`
	Stderr  string   `json:"stderr"`
}

// installDependencies notes each command's outcome in its skill, and reports whether it has run any.
func installDependencies(t *pdk.Task, skills []skill) (ran bool) {
	for i, s := range skills {
		for _, installer := range installers {
			if _, err := t.Stat(path.Join(s.Path, installer.file)); err != nil {
				continue
			}
			done, err := install(t, s.Path, installer.command)
			if err != nil {
				done.Stderr = err.Error()
			}
			if !done.Success {
				t.AddHint(fmt.Sprintf("The skill %q is registered, but %q failed; see its dependency_commands.", s.Name, installer.command))
			}
			skills[i].DependencyCommands, ran = append(skills[i].DependencyCommands, done), true
		}
	}
	return ran
}

// install has the plugin "bash" run a command, so that the sandbox's filters see it as they do any other.
func install(t *pdk.Task, folder, command string) (installation, error) {
	done := installation{Command: strings.Fields(command)}
	session := "skill-" + pdk.Nonce()
	defer func() { _ = callBash(t, "close", map[string]any{"session_id": session}, new(any)) }() // there is none if the command was refused
	var result struct {
		ExitCode       *int `json:"exit_code"`
		Stdout, Stderr string
	}
	err := callBash(t, "exec", map[string]any{
		"command": command, "session_id": session, "exec_dir": folder, "hard_timeout": installSeconds, "max_output_length": maxInstallOutput,
	}, &result)
	done.Success, done.Stdout, done.Stderr = err == nil && result.ExitCode != nil && *result.ExitCode == 0, result.Stdout, result.Stderr
	return done, err
}

func callBash(t *pdk.Task, handler string, input map[string]any, data any) error {
	request, _ := json.Marshal(input) // it has only strings and numbers
	reply, _, err := pdk.Exchange(t, abi.PluginCall, abi.CallArgs{Plugin: "bash", Handler: handler}, request)
	if err != nil {
		return err
	}
	body, err := t.ReadLog(reply.Body.Handle, 0, reply.Body.End)
	envelope := pdk.Envelope{Data: data}
	if err = cmp.Or(err, json.Unmarshal(body, &envelope)); err == nil && !envelope.Success {
		return errors.New(envelope.Message)
	}
	return err
}
