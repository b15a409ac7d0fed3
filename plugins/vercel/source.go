package main

import (
	"cmp"
	"strings"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// source is where a new sandbox's files come from.
type source struct {
	Type       string `json:"type"`
	URL        string `json:"url"`
	Depth      int64  `json:"depth"`
	Revision   string `json:"revision"`
	Username   string `json:"username"`
	Password   string `json:"password"`
	SnapshotID string `json:"snapshotId"`
	// folder is where in the working directory a repository goes.
	folder string
}

// repositoryName returns the folder that "git clone" would make for a URL.
func repositoryName(url string) string {
	url, _, _ = strings.Cut(url, "#")
	url, _, _ = strings.Cut(url, "?")
	url = strings.TrimRight(strings.TrimSuffix(strings.TrimRight(url, "/"), ".git"), "/")
	name := url[strings.LastIndexAny(url, "/@")+1:]
	if strings.Trim(name, ".") == "" {
		return "repository"
	}
	return name
}

// The password stays out of command lines, which are audited, and out of the clone's files.
const cloneScript = `
url=$1 revision=$2 depth=$3 folder=./$4
helper='!f() { printf "username=%s\npassword=%s\n" "$SOURCE_USERNAME" "$SOURCE_PASSWORD"; }; f'
remote() { git -c credential.helper= -c "credential.helper=$helper" "$@"; }
remote clone --quiet ${depth:+"--depth=$depth"} -- "$url" "$folder" && cd "$folder" || exit
[ -z "$revision" ] || git checkout --quiet "$revision" -- 2>/dev/null || {
	remote fetch --quiet ${depth:+"--depth=$depth"} origin "$revision" && git checkout --quiet FETCH_HEAD
}
`

const tarballScript = `curl --fail --silent --show-error --location --globoff --output "$2" "$1" && tar -xf "$2"`

// maxComplaint is how much of a failed download's stderr its error quotes.
const maxComplaint = 2 << 10

func (s *source) check() error {
	switch {
	case s == nil:
	case s.Type == "snapshot" && s.SnapshotID == "":
		return badRequest("source.snapshotId: is required")
	case s.Type != "snapshot" && !strings.HasPrefix(s.URL, "https://") && !strings.HasPrefix(s.URL, "http://"):
		return badRequest("source.url: must start with https:// or http://")
	case strings.HasPrefix(s.Revision, "-"):
		return badRequest("source.revision: must not start with a dash")
	}
	return nil
}

// fill fetches the source from inside the new sandbox that the task is in, and then gives that its network, if it has one.
func (s *source) fill(t *pdk.Task, made abi.NamedSandbox, network *abi.Network) (abi.NamedSandbox, error) {
	_, err := t.UpdateSandbox(abi.SandboxChange{Sandbox: made.ID, Lifetime: &settings.SourceTimeout})
	if err != nil && abi.CodeOf(err) != abi.CodeDenied { // under a lower ceiling, its own lifetime has to do
		return made, err
	}
	if err := s.fetch(t); err != nil || network == nil {
		return made, err
	}
	if made.Network.Mode == "host" { // which takes rules only while it is stopped
		if _, err := t.StopSandbox(made.ID); err != nil {
			return made, err
		}
	}
	if _, err := t.UpdateSandbox(abi.SandboxChange{Sandbox: made.ID, Network: network}); err != nil {
		return made, err
	}
	return t.Enter(made.ID)
}

func (s *source) fetch(t *pdk.Task) error {
	spawn := abi.SpawnArgs{Label: "fetching the " + s.Type + " source"}
	if s.Type == "git" {
		depth := ""
		if s.Depth > 0 {
			depth = decimal(s.Depth)
		}
		spawn.Args = []string{"-c", cloneScript, "source", s.URL, s.Revision, depth, cmp.Or(s.folder, ".")}
		spawn.Env = map[string]string{"GIT_TERMINAL_PROMPT": "0", "SOURCE_USERNAME": s.Username, "SOURCE_PASSWORD": s.Password}
	} else {
		scratch, err := t.Scratch("")
		if err != nil {
			return err
		}
		spawn.Args = []string{"-c", tarballScript, "source", s.URL, scratch.Path + "/source"}
	}
	p, err := spawnShell(t, spawn)
	if err == nil {
		err = p.Wait(0) // the end of the sandbox's lifetime ends it
	}
	if err != nil || p.ExitCode == 0 {
		return err
	}
	complaint, err := t.ReadLog(p.Stderr.Handle, max(0, p.Stderr.End-maxComplaint), p.Stderr.End)
	if err != nil {
		complaint = []byte("the sandbox was stopped, or plugins.vercel.config.source_timeout has passed")
	}
	return badRequest("source: fetching the %s source failed with exit code %d: %s", s.Type, p.ExitCode, strings.TrimSpace(string(complaint)))
}
