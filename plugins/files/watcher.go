package main

import (
	"encoding/json"
	"slices"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

type watchInput struct {
	Path            string   `json:"path"`
	Recursive       bool     `json:"recursive"`
	Exclude         []string `json:"exclude"`
	Debounce        int64    `json:"debounce"`
	IncludePatterns []string `json:"include_patterns"`
}

// watcher is the record of a session, which owns the watch.
type watcher struct {
	Input watchInput `json:"input"`
	Watch abi.Handle `json:"watch"`
	// Root is the watched path as the host's changes have it.
	Root string `json:"root"`
}

type watcherInfo struct {
	WatcherID string `json:"watcher_id"`
	watchInput
	CreatedAt float64 `json:"created_at"`
}

func describeWatcher(s *pdk.Session[watcher]) watcherInfo {
	return watcherInfo{WatcherID: s.Name, watchInput: s.State.Input, CreatedAt: seconds(s.CreatedAt)}
}

func seconds(millis int64) float64 { return float64(millis) / 1000 }

// replyBothWays answers with an object's members in the envelope's data, and
// beside it too. The contract gives the watch routes no shape, and AIO's
// clients look in both places.
func replyBothWays(t *pdk.Task, object any) (abi.None, error) {
	members, err := json.Marshal(object)
	if err != nil {
		return abi.None{}, err
	}
	envelope, err := json.Marshal(t.Envelope(json.RawMessage(members)))
	if err != nil {
		return abi.None{}, err
	}
	return abi.None{}, t.ReplyJSON(200, json.RawMessage(slices.Concat(envelope[:len(envelope)-1], []byte(","), members[1:])))
}

func createWatcher(t *pdk.Task, in watchInput) (abi.None, error) {
	if _, err := t.Stat(in.Path); err != nil {
		return abi.None{}, withStatus(err)
	}
	filter := abi.Filter{Include: in.IncludePatterns, Exclude: in.Exclude}
	if !in.Recursive {
		filter.Depth = 1
	}
	watch, err := pdk.Do(t, abi.FSWatch, abi.WatchArgs{Path: in.Path, Filter: filter, Debounce: in.Debounce})
	if err != nil {
		return abi.None{}, withStatus(err)
	}
	in.Path = shown(in.Path, watch.Path)
	s, err := pdk.OpenSession(t, abi.OpenArgs{Create: &abi.NewSession{
		Limit: settings.MaxWatchers, LimitKey: "max_watchers", IdleTimeout: settings.IdleTimeout,
	}}, watcher{Input: in, Watch: watch.Handle, Root: watch.Path})
	if err == nil {
		err = t.Move(watch.Handle, s.Handle)
	}
	if err != nil {
		return abi.None{}, err
	}
	return replyBothWays(t, describeWatcher(s))
}

func listWatchers(t *pdk.Task, _ abi.None) (abi.None, error) {
	sessions, err := pdk.ListSessions[watcher](t, "")
	if err != nil {
		return abi.None{}, err
	}
	watchers := make([]watcherInfo, len(sessions))
	for i, s := range sessions {
		watchers[i] = describeWatcher(s)
	}
	return replyBothWays(t, struct {
		Watchers []watcherInfo `json:"watchers"`
	}{watchers})
}

type watcherID struct {
	WatcherID string `json:"watcher_id"`
}

func noWatcher(id string) error {
	return pdk.Fail(404, "there is no watcher %q; it may have expired or been stopped", id)
}

func findWatcher(t *pdk.Task, id string) (*pdk.Session[watcher], error) {
	s, err := pdk.FindSession[watcher](t, id)
	if abi.CodeOf(err) == abi.CodeNotFound {
		return nil, noWatcher(id)
	}
	return s, err
}

func stopWatcher(t *pdk.Task, in watcherID) (abi.None, error) {
	s, err := findWatcher(t, in.WatcherID)
	if err == nil {
		err = s.Close()
	}
	if err != nil {
		return abi.None{}, err
	}
	return replyBothWays(t, in)
}
