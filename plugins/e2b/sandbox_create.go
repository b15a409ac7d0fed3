package main

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

const (
	defaultSeconds = 300
	// longestSeconds is the server's longest lifetime, 100 years.
	longestSeconds = 100 * 365 * 24 * 3600
	noVolumes      = "Sandhost has no volumes; use a snapshot, or mounts in a template of sandbox.toml"
)

type createInput struct {
	Template        string            `json:"templateID"`
	Timeout         *int64            `json:"timeout"`
	CPUs            float64           `json:"cpuCount"`
	MemoryMB        int64             `json:"memoryMB"`
	Metadata        map[string]string `json:"metadata"`
	Env             map[string]string `json:"envVars"`
	Internet        *bool             `json:"allow_internet_access"`
	Network         networkOptions    `json:"network"`
	AutoPause       bool              `json:"autoPause"`
	AutoPauseMemory *bool             `json:"autoPauseMemory"`
	AutoResume      struct {
		Enabled bool `json:"enabled"`
	} `json:"autoResume"`
	Retention int64             `json:"pausedRetentionSeconds"`
	Volumes   []json.RawMessage `json:"volumeMounts"`
	IAM       struct {
		Tokens map[string]json.RawMessage `json:"tokens"`
	} `json:"iam"`
}

func isFalse(flag *bool) bool { return flag != nil && !*flag }

// lifetimeOf returns a timeout in milliseconds. To the host 0 means no end, and here it means at once.
func lifetimeOf(seconds *int64) int64 {
	return max(*cmp.Or(seconds, new(int64(defaultSeconds)))*1000, 1)
}

// plan returns the settings of the new sandbox, without its template, image or snapshot.
func (in createInput) plan() (args abi.NewSandbox, record sandboxRecord, err error) {
	args = abi.NewSandbox{
		Env: in.Env, Lifetime: lifetimeOf(in.Timeout), OnExpiry: abi.ExpiryDelete, IdleStop: new(int64(0)), Sampled: true,
		Limits: abi.Resources{CPU: in.CPUs, Memory: in.MemoryMB << 20}, Suspension: &abi.Suspension{Retention: in.Retention * 1000},
	}
	if in.AutoPause && isFalse(in.AutoPauseMemory) {
		args.OnExpiry = abi.ExpiryStop
	} else if in.AutoPause {
		args.OnExpiry = abi.ExpiryPause
	}
	if in.AutoResume.Enabled {
		args.Suspension.ResumeFor = max(args.Lifetime, defaultSeconds*1000)
	}
	switch {
	case len(in.Volumes) > 0:
		return args, record, badRequest(noVolumes)
	case len(in.IAM.Tokens) > 0:
		return args, record, badRequest("Sandhost issues no workload identity tokens; leave out iam")
	case in.AutoResume.Enabled && args.OnExpiry == abi.ExpiryStop:
		return args, record, badRequest("autoResume needs a pause that keeps the memory")
	}
	in.Network.Public = cmp.Or(in.Network.Public, &settings.PublicTraffic)
	args.Ports = in.Network.ports()
	args.Network, err = in.Network.egress(in.Internet)
	return args, sandboxRecord{Template: in.Template, Metadata: in.Metadata, Internet: in.Internet, Network: in.Network.withoutSecrets()}, err
}

func createSandbox(t *pdk.Task, in createInput) (any, error) {
	args, record, err := in.plan()
	if err != nil {
		return nil, err
	}
	server, err := describeServer(t)
	if err != nil {
		return nil, err
	}
	// A name can be taken only once, so a request that is sent again finds what the first one made.
	if key := t.Request().Headers["idempotency-key"]; key != "" {
		text, _ := json.Marshal([]any{key, in}) // it came from JSON
		args.Name, record.Request = fmt.Sprintf("e2b-%.16x", sha256.Sum256([]byte(key))), fmt.Sprintf("%x", sha256.Sum256(text))
	}
	args.Labels = record.labels()
	made, err := createFrom(t, server, in.Template, args)
	if abi.CodeOf(err) == abi.CodeConflict && args.Name != "" {
		return repeatCreate(t, server, args.Name, record.Request)
	} else if err != nil {
		return nil, err
	}
	return startOrDelete(t, server, e2bSandbox{made, record}, args.Lifetime)
}

// repeatCreate answers a create that was sent before. It leaves the sandbox as it is.
func repeatCreate(t *pdk.Task, server abi.Server, name, request string) (any, error) {
	made, err := t.GetSandbox(name)
	if abi.CodeOf(err) == abi.CodeNotFound {
		return nil, fail(409, "a request with this idempotency key is still in progress")
	} else if err != nil {
		return nil, err
	}
	first, _ := asE2BSandbox(made) // one that is not E2B's has no request
	if first.record.Request != request {
		return nil, fail(409, "this idempotency key was used for another request")
	}
	return first.connectionInfo(t, server)
}

// startOrDelete runs a new sandbox's start command, and then gives the client its whole lifetime.
// If that fails it deletes the sandbox, which the client would never hear of.
func startOrDelete(t *pdk.Task, server abi.Server, b e2bSandbox, lifetime int64) (map[string]any, error) {
	view, err := b.connectionInfo(t, server)
	if err == nil {
		err = startTemplate(t, b.NamedSandbox)
	}
	if err == nil && t.Date().UnixMilli()-b.CreatedAt > 1000 && b.Image != "" {
		err = b.keepAlive(t, lifetime)
	}
	if err != nil {
		_ = t.DeleteSandbox(b.ID) // if this fails too, its lifetime ends it
	}
	return view, err
}

func forkSandbox(t *pdk.Task, in struct {
	ID      string `json:"id"`
	Timeout *int64 `json:"timeout"`
	Count   int    `json:"count"`
},
) (any, error) {
	parent, err := findRunning(t, in.ID)
	if err != nil {
		return nil, err
	}
	server, err := describeServer(t)
	if err != nil {
		return nil, err
	}
	record := parent.record
	record.Request = ""
	args := abi.NewSandbox{
		Fork: parent.ID, Lifetime: lifetimeOf(in.Timeout), Labels: record.labels(), Suspension: parent.Suspension, Ports: record.Network.ports(), Sampled: true,
	}
	forks, failures := make([]abi.NamedSandbox, in.Count), make([]error, in.Count)
	for i := range forks {
		// The first fork stands still and the others are copies of it, so that all are of one moment.
		if args.Fork == parent.ID && parent.SavesMemory && i < in.Count-1 {
			forks[i], failures[i] = forkAndPause(t, args)
		} else {
			forks[i], failures[i] = t.CreateSandbox(args)
		}
		if failures[i] == nil && args.Fork == parent.ID {
			args.Fork = forks[i].ID
		}
	}
	for i, fork := range forks {
		if failures[i] == nil && fork.Paused {
			failures[i] = resumeFork(t, fork.ID, args)
		}
	}
	results := make([]map[string]any, in.Count)
	for i, err := range failures {
		var view map[string]any
		if err == nil {
			view, err = startOrDelete(t, server, e2bSandbox{forks[i], record}, args.Lifetime)
		}
		if err != nil {
			results[i] = map[string]any{"error": failureOf(err)}
			continue
		}
		results[i] = map[string]any{"sandbox": view}
	}
	return results, nil
}

// forkAndPause makes a paused fork. It has no suspension yet, so its lifetime ends it if this task is lost.
func forkAndPause(t *pdk.Task, args abi.NewSandbox) (abi.NamedSandbox, error) {
	args.Suspension = nil
	made, err := t.CreateSandbox(args)
	if err != nil {
		return made, err
	}
	paused, err := t.PauseSandbox(made.ID)
	if err != nil {
		_ = t.DeleteSandbox(made.ID) // if this fails too, its lifetime ends it
	}
	return paused, err
}

// resumeFork makes what [forkAndPause] has made a fork like any other, or else deletes it.
func resumeFork(t *pdk.Task, id string, args abi.NewSandbox) error {
	_, err := t.UpdateSandbox(abi.SandboxChange{Sandbox: id, Lifetime: &args.Lifetime, Suspension: args.Suspension})
	if err == nil {
		_, err = t.Enter(id)
	}
	if err != nil {
		_ = t.DeleteSandbox(id) // if this fails too, its lifetime ends it
	}
	return err
}
