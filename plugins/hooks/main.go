// Command hooks is the plugin behind /v1/sandbox/hooks. Each hook is one kept key
// in the store, and so lasts as long as the sandbox.
package main

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// maxLogged is how much of a failed hook's stderr reaches the server's log.
const maxLogged = 2 << 10

var settings struct {
	MaxHooks int `json:"max_hooks"`
}

func init() {
	pdk.Settings(&settings)
	pdk.Route("register", register)
	pdk.Route("list", list)
	pdk.Route("remove", remove)
	pdk.Subscription("stop", stop)
}

func main() {}

type hook struct {
	Name     string  `json:"name"`
	Event    string  `json:"event"`
	Command  string  `json:"command"`
	Timeout  float64 `json:"timeout"`
	Priority int     `json:"priority"`
	Source   string  `json:"source"`
}

func register(t *pdk.Task, h hook) (hook, error) {
	keys, err := pdk.Do(t, abi.StoreList, abi.KeyArgs{})
	if err != nil {
		return h, err
	}
	replaces := slices.ContainsFunc(keys.Entries, func(e abi.Entry) bool { return e.Key == h.Name })
	if !replaces && len(keys.Entries) >= settings.MaxHooks {
		return h, pdk.Fail(429, "the limit of %d hooks is reached; remove one, or raise plugins.hooks.config.max_hooks", settings.MaxHooks)
	}
	h.Source = "api"
	value, err := json.Marshal(h)
	if err == nil {
		_, _, err = pdk.Exchange(t, abi.StorePut, abi.PutArgs{Key: h.Name, Keep: true}, value)
	}
	return h, err
}

type filter struct {
	Event string `json:"event"`
}

func list(t *pdk.Task, only filter) ([]hook, error) {
	keys, err := pdk.Do(t, abi.StoreList, abi.KeyArgs{})
	hooks := []hook{}
	for _, key := range keys.Entries {
		var h hook
		_, value, err := pdk.Exchange(t, abi.StoreGet, abi.KeyArgs{Key: key.Key}, nil)
		if abi.CodeOf(err) == abi.CodeNotFound {
			continue // it has just been removed
		} else if err = cmp.Or(err, json.Unmarshal(value, &h)); err != nil {
			return nil, err
		}
		if only.Event == "" || only.Event == h.Event {
			hooks = append(hooks, h)
		}
	}
	slices.SortStableFunc(hooks, func(a, b hook) int { return cmp.Compare(a.Priority, b.Priority) })
	return hooks, err
}

func remove(t *pdk.Task, h hook) (any, error) {
	if _, err := pdk.Do(t, abi.StoreGet, abi.KeyArgs{Key: h.Name}); abi.CodeOf(err) == abi.CodeNotFound {
		return nil, pdk.Fail(404, "there is no hook %q", h.Name)
	}
	_, err := pdk.Do(t, abi.StoreDelete, abi.KeyArgs{Key: h.Name})
	return nil, err
}

func stop(t *pdk.Task, _ struct{}, _ abi.Fired) error {
	hooks, err := list(t, filter{Event: "shutdown"})
	for len(hooks) > 0 {
		count := 1
		for count < len(hooks) && hooks[count].Priority == hooks[0].Priority {
			count++
		}
		runTogether(t, hooks[:count])
		hooks = hooks[count:]
	}
	return err
}

// runTogether logs a hook that fails, which keeps no other from running.
func runTogether(t *pdk.Task, hooks []hook) {
	procs, failures := make([]*pdk.Process, len(hooks)), make([]error, len(hooks))
	for i, h := range hooks {
		args := abi.SpawnArgs{Timeout: pdk.Millis(pdk.Seconds(h.Timeout)), Label: h.Command}
		pdk.SetBashScript(&args, "", h.Command)
		procs[i], failures[i] = t.Spawn(args, nil)
	}
	for i, h := range hooks {
		p, err := procs[i], failures[i]
		if err == nil {
			err = p.Wait(0)
		}
		switch {
		case err != nil:
			t.Logf("warn", "hook %s could not run: %v", h.Name, err)
		case p.TimedOut:
			t.Logf("warn", "hook %s was killed after its timeout of %gs", h.Name, h.Timeout)
		case p.ExitCode != 0:
			said, _ := t.ReadLog(p.Stderr.Handle, p.Stderr.End-maxLogged, p.Stderr.End) // the code is worth telling without it
			t.Logf("warn", "hook %s ended with code %d: %s", h.Name, p.ExitCode, said)
		default:
			t.Logf("info", "hook %s ran", h.Name)
		}
	}
}
