package main

// In a session, each cell is a new bash, so that "exit" or "set -e" ends only the cell.
// A file carries its variables, functions and folder to the next.

import (
	_ "embed" // for the script
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
	"github.com/sandhost/sandhost/abi/pdk/repl"
)

//go:embed cell.bash
var cellScript string

// residentBash runs each line of its stdin, and outlives an interrupt. Its $1 is [cellScript].
const residentBash = `trap : INT; while :; do if IFS= read -r __cell_line; then eval "$__cell_line"; elif (($? < 128)); then exit 0; fi; done`

var (
	bashName = regexp.MustCompile(`^[A-Za-z_]\w*$`)
	// reservedBashName matches the variables of [cellScript], and those that bash keeps read-only.
	reservedBashName = regexp.MustCompile(`^(__cell_.*|BASHOPTS|BASH_VERSINFO|EUID|PPID|SHELLOPTS|UID)$`)
)

func executeBash(t *pdk.Task, in abi.CodeRequest) (result, error) {
	runtime, err := pdk.Do(t, abi.RuntimeFind, abi.RuntimeArgs{Family: abi.FamilyBash, Runtime: in.Runtime})
	if err != nil {
		return result{}, err
	}
	if runtime.Extension = ".sh"; !in.Stateful && in.SessionID == "" {
		in.Code = strings.ReplaceAll(strings.TrimPrefix(in.Code, "\uFEFF"), "\r\n", "\n") // as a session does
		return runOnce(t, in, runtime)
	}
	if in.Cell != nil {
		for name := range in.Cell.Env {
			if !bashName.MatchString(name) {
				return result{}, pdk.Fail(400, "bash cannot have the variable %.100q: a name has letters, digits and _, and starts with no digit", name)
			} else if reservedBashName.MatchString(name) {
				return result{}, pdk.Fail(400, "the variable %.100q is reserved in a bash cell", name)
			}
		}
	}
	resident := repl.REPL{
		Spawn: abi.SpawnArgs{Family: abi.FamilyBash, Runtime: runtime.Name, Args: []string{"-c", residentBash, "bash", cellScript}},
		Line:  bashLine, Extension: runtime.Extension, Limits: settings,
	}
	return resident.Execute(t, in)
}

// bashLine has [residentBash] run a cell. Values go in the environment, as any user can read a process's arguments.
func bashLine(r repl.Request) string {
	var assignments strings.Builder
	names := slices.Sorted(maps.Keys(r.Env))
	for _, name := range names {
		fmt.Fprintf(&assignments, "__cell_env_%s=%s ", name, quote(r.Env[name]))
	}
	return fmt.Sprintf(`[[ ! -s %s ]] || %s"$BASH" -c "$1" bash %[1]s %[3]s %s </dev/null; echo "%s$?"`,
		quote(r.File), assignments.String(), quote(r.Cwd), strings.Join(names, " "), r.Marker)
}

// quote returns text as one word of bash, on one line.
func quote(text string) string {
	return "'" + strings.NewReplacer("'", `'\''`, "\n", `'$'\n''`).Replace(text) + "'"
}
