package main

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

const (
	// watcherKey is a store key that a polled watch owns. It holds the [watcher].
	watcherKey = "watcher"
	// polledKey is a store key of the sandbox. It lists the polled watches, the most recently used last.
	polledKey = "polled-watches"
	// maxPolled leaves some of the host's 96 watches to streams. Nothing tells when a client that polls has gone.
	maxPolled = 64
)

func init() {
	streaming("watch_dir", watchDir)
	pdk.Subscription("watch_changed", watchChanged)
	onPath("watch_create", func(t *pdk.Task, _ account, in fileInput) (any, error) {
		w, err := beginWatch(t, in)
		if err == nil {
			err = putRecord(t, abi.PutArgs{Owner: w.Watch, Key: watcherKey}, w)
		}
		if err == nil {
			err = t.Move(w.Watch, abi.Sandbox)
		}
		if err == nil {
			err = trackPolled(t, w.Watch, true)
		}
		return watcherID{w.Watch}, err
	})
	unary("watch_events", pollWatcher)
	unary("watch_remove", func(t *pdk.Task, in watcherID) (any, error) {
		if _, err := findWatcher(t, in.ID); err != nil {
			return nil, err
		}
		return nil, cmp.Or(t.Close(in.ID), trackPolled(t, in.ID, false))
	})
}

// trackPolled records that a polled watch was used, or else removed. Beyond [maxPolled] it closes the least recently used.
func trackPolled(t *pdk.Task, watch abi.Handle, used bool) error {
	lock, err := t.Lock(abi.Sandbox, polledKey, 0)
	if err != nil {
		return err
	}
	watches, _, err := getRecord[[]abi.Handle](t, abi.Sandbox, polledKey)
	if err != nil {
		return err
	}
	if watches = slices.DeleteFunc(watches, func(h abi.Handle) bool { return h == watch }); used {
		watches = append(watches, watch)
	}
	if len(watches) > maxPolled {
		err, watches = t.Close(watches[0]), watches[1:]
	}
	return cmp.Or(err, putRecord(t, abi.PutArgs{Owner: abi.Sandbox, Key: polledKey}, watches), t.Close(lock))
}

type watcherID struct {
	ID abi.Handle `json:"watcherId"`
}

// watcher is a watch on a folder, and how much of it the client has had.
type watcher struct {
	Watch abi.Handle `json:"watch"`
	// Path is the folder as the client named it, and Real is that without symlinks.
	Path         string `json:"path"`
	Real         string `json:"real"`
	IncludeEntry bool   `json:"include_entry"`
	After        int64  `json:"after"`
	// Stream and Deadline are for a streamed watch. The deadline is on the clock of [pdk.Task.Now], or 0.
	Stream   abi.Handle `json:"stream,omitempty"`
	Deadline int64      `json:"deadline,omitempty"`
}

type watchEvent struct {
	Name  string     `json:"name"`
	Type  string     `json:"type"`
	Entry *entryInfo `json:"entry,omitempty"`
}

// beginWatch starts a watch that the task owns.
func beginWatch(t *pdk.Task, in fileInput) (watcher, error) {
	if err := needFolder(t, in.Path); err != nil {
		return watcher{}, err
	}
	args := abi.WatchArgs{Path: in.Path}
	if !in.Recursive {
		args.Filter.Depth = 1
	}
	watch, err := pdk.Do(t, abi.FSWatch, args)
	return watcher{Watch: watch.Handle, Path: in.Path, Real: watch.Path, IncludeEntry: in.IncludeEntry}, err
}

// eventsOf tells a change as envd does. The host reports net changes, so a new
// file stands for its creation, the setting of its mode and the writing of its content.
func (w *watcher) eventsOf(c abi.Change) (events []watchEvent) {
	add := func(name, kind string) {
		if name == w.Real {
			events = append(events, watchEvent{Name: ".", Type: "EVENT_TYPE_" + kind})
		} else if below, ok := strings.CutPrefix(name, strings.TrimSuffix(w.Real, "/")+"/"); ok {
			events = append(events, watchEvent{Name: below, Type: "EVENT_TYPE_" + kind})
		}
	}
	switch {
	case c.Kind == "rename":
		add(c.From, "RENAME")
		add(c.File.Path, "CREATE")
	case c.Kind == "create" && c.File.Type == abi.TypeFile && c.File.Size > 0:
		add(c.File.Path, "CREATE")
		add(c.File.Path, "CHMOD")
		add(c.File.Path, "WRITE")
	default:
		add(c.File.Path, strings.ToUpper(c.Kind))
	}
	return events
}

// next returns the events since the last call. With settle, they include all that happened before this one.
func (w *watcher) next(t *pdk.Task, settle bool) ([]watchEvent, error) {
	events := []watchEvent{}
	for last := int64(-1); last < 0 || w.After < last; settle = false {
		changes, err := pdk.Do(t, abi.FSChanges, abi.ChangesArgs{Watch: w.Watch, After: w.After, Settle: settle})
		if err != nil {
			return nil, err
		} else if changes.Lost {
			w.After = changes.Last
			return nil, rpcErrorf("data_loss", "'%s' changed more than its watch can hold, so events were lost; list it again", w.Path)
		}
		for _, c := range changes.Changes {
			events = append(events, w.eventsOf(c)...)
		}
		if w.After = changes.Next; last < 0 {
			last = changes.Last
		}
	}
	if !w.IncludeEntry || len(events) == 0 {
		return events, nil
	}
	return events, w.addEntries(t, events)
}

// addEntries describes the events' files that still exist.
func (w *watcher) addEntries(t *pdk.Task, events []watchEvent) error {
	if _, err := filesUser(t, ""); err != nil {
		return err
	}
	paths := make([]string, len(events))
	for i, event := range events {
		paths[i] = path.Join(w.Path, event.Name)
	}
	entries, err := describeEntries(t, paths)
	byPath := map[string]*entryInfo{}
	for i, entry := range entries {
		byPath[entry.Path] = &entries[i]
	}
	for i, event := range events {
		if event.Type != "EVENT_TYPE_REMOVE" && event.Type != "EVENT_TYPE_RENAME" {
			events[i].Entry = byPath[paths[i]]
		}
	}
	return err
}

func findWatcher(t *pdk.Task, id abi.Handle) (watcher, error) {
	w, found, err := getRecord[watcher](t, id, watcherKey)
	if err == nil && !found {
		err = rpcErrorf("not_found", "watcher with id %.64s not found; a sandbox keeps the %d that were polled last", id, maxPolled)
	}
	return w, err
}

func pollWatcher(t *pdk.Task, in watcherID) (any, error) {
	// Polls take turns, so that no event is told twice.
	if _, err := t.Lock(in.ID, watcherKey, 0); err != nil && !pdk.Gone(err) {
		return nil, err
	}
	w, err := findWatcher(t, in.ID)
	if err != nil {
		return nil, err
	}
	if err := trackPolled(t, w.Watch, true); err != nil {
		return nil, err
	}
	events, failure := w.next(t, true)
	if failure != nil && rpcErrorOf(failure).Code != "data_loss" {
		return nil, failure // the next poll gets these events
	}
	if err := putRecord(t, abi.PutArgs{Owner: w.Watch, Key: watcherKey}, w); err != nil {
		return nil, err
	}
	return map[string][]watchEvent{"events": events}, failure
}

func watchDir(t *pdk.Task, in fileInput) error {
	timeout, err := rpcTimeout(t)
	if err == nil {
		_, err = in.resolve(t)
	}
	if err != nil {
		return err
	}
	w, err := beginWatch(t, in)
	if err != nil {
		return err
	} else if timeout > 0 {
		w.Deadline = t.Now().UnixMilli() + timeout
	}
	return serveStream(t, `{"keepalive":{}}`, func(stream pdk.Stream) error {
		w.Stream = stream.Handle
		if err := t.Move(w.Watch, w.Stream); err != nil {
			return err
		} else if err := stream.Send(map[string]abi.None{"start": {}}); err != nil {
			return err
		}
		return w.await(t)
	})
}

// await has [watchChanged] run at the next change.
func (w *watcher) await(t *pdk.Task) error {
	args := abi.SubscribeArgs{Handler: "watch_changed", For: []abi.Condition{{When: abi.WhenFiles, Handle: w.Watch, Offset: w.After}}, Owner: w.Stream}
	if w.Deadline != 0 {
		if args.Timeout = w.Deadline - t.Now().UnixMilli(); args.Timeout <= 0 {
			return rpcTimedOut()
		}
	}
	_, err := t.Subscribe(args, w)
	return err
}

func watchChanged(t *pdk.Task, w watcher, _ abi.Fired) error {
	stream := t.Stream(w.Stream)
	events, err := w.next(t, false)
	for _, event := range events {
		if err == nil {
			err = stream.Send(map[string]watchEvent{"filesystem": event})
		}
	}
	if err == nil {
		err = w.await(t)
	}
	if err != nil {
		return endStream(stream, rpcErrorOf(err))
	}
	return nil
}
