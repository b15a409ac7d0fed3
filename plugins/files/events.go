package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

const (
	// heartbeat keeps a proxy from closing a quiet stream.
	heartbeat = 15 * time.Second
	// waitDebounce lets a small file be written before its creation is told.
	waitDebounce = 50 * time.Millisecond
)

type event struct {
	Seq          int64   `json:"seq"`
	Type         string  `json:"type"`
	Path         string  `json:"path"`
	RelativePath string  `json:"relative_path"`
	OldPath      *string `json:"old_path"`
	IsDir        bool    `json:"is_dir"`
	Timestamp    float64 `json:"timestamp"`
	Mtime        float64 `json:"mtime"`
	Size         int64   `json:"size"`
	Inode        uint64  `json:"inode"`
}

// source is a watch, and how to name what it reports.
type source struct {
	Watch abi.Handle `json:"watch"`
	Root  string     `json:"root"`
	Shown string     `json:"shown"`
}

func (w watcher) source() source { return source{Watch: w.Watch, Root: w.Root, Shown: w.Input.Path} }

func (s source) after(number int64) abi.Condition {
	return abi.Condition{When: abi.WhenFiles, Handle: s.Watch, Offset: number}
}

func (s source) event(c abi.Change) event {
	relative := func(name string) string { return strings.TrimPrefix(strings.TrimPrefix(name, s.Root), "/") }
	rel := relative(c.File.Path)
	e := event{
		Seq: c.Number, Type: c.Kind, Path: below(s.Shown, rel), RelativePath: cmp.Or(rel, path.Base(s.Shown)), IsDir: c.File.Type == abi.TypeDir,
		Timestamp: seconds(c.At), Mtime: seconds(c.File.ModifiedAt), Size: c.File.Size, Inode: c.Inode,
	}
	if c.From != "" {
		e.OldPath = new(below(s.Shown, relative(c.From)))
	}
	return e
}

type pollInput struct {
	WatcherID string `json:"watcher_id"`
	Cursor    int64  `json:"cursor"`
	// Since is the Python SDK's name for Cursor.
	Since   int64   `json:"since"`
	Limit   int     `json:"limit"`
	Timeout float64 `json:"timeout"`
}

type pollResult struct {
	Events   []event `json:"events"`
	Cursor   int64   `json:"cursor"`
	Overflow bool    `json:"overflow"`
	HasMore  bool    `json:"has_more"`
}

func poll(t *pdk.Task, in pollInput) (abi.None, error) {
	s, err := findWatcher(t, in.WatcherID)
	if err != nil {
		return abi.None{}, err
	}
	from := s.State.source()
	args := abi.ChangesArgs{Watch: from.Watch, After: max(in.Cursor, in.Since), Limit: in.Limit}
	found, err := pdk.Do(t, abi.FSChanges, args)
	if err == nil && found.Last <= args.After && in.Timeout > 0 {
		args.After = found.Last
		if _, err = t.Wait(pdk.Seconds(in.Timeout), from.after(args.After)); err == nil {
			found, err = pdk.Do(t, abi.FSChanges, args)
		}
	}
	if pdk.Gone(err) {
		return abi.None{}, noWatcher(in.WatcherID)
	} else if err != nil {
		return abi.None{}, err
	}
	out := pollResult{Events: make([]event, len(found.Changes)), Cursor: found.Next, Overflow: found.Lost, HasMore: found.Next < found.Last}
	for i, c := range found.Changes {
		out.Events[i] = from.event(c)
	}
	return replyBothWays(t, out)
}

type waitInput struct {
	Path       string   `json:"path"`
	Timeout    float64  `json:"timeout"`
	EventTypes []string `json:"event_types"`
}

type waitResult struct {
	Event event `json:"event"`
}

// wants reports whether a change ends the wait. A watch on one
// path sees a rename only as the file's coming or going.
func (in waitInput) wants(c abi.Change) bool {
	return len(in.EventTypes) == 0 || slices.Contains(in.EventTypes, c.Kind) ||
		c.Kind == "create" && c.File.Size > 0 && slices.Contains(in.EventTypes, "write") ||
		(c.Kind == "create" || c.Kind == "remove") && slices.Contains(in.EventTypes, "rename")
}

func waitForFile(t *pdk.Task, in waitInput) (abi.None, error) {
	deadline := t.Now().Add(pdk.Seconds(in.Timeout))
	watch, err := pdk.Do(t, abi.FSWatch, abi.WatchArgs{Path: in.Path, Shallow: true, Debounce: pdk.Millis(waitDebounce)})
	if err != nil {
		return abi.None{}, withStatus(err)
	}
	from := source{Watch: watch.Handle, Root: watch.Path, Shown: shown(in.Path, watch.Path)}
	if watch.Found != nil && (len(in.EventTypes) == 0 || slices.Contains(in.EventTypes, "create")) {
		return replyBothWays(t, waitResult{from.event(*watch.Found)})
	}
	for after := int64(0); t.Now().Before(deadline); {
		if _, err := t.Wait(max(t.Until(deadline), time.Millisecond), from.after(after)); err != nil {
			return abi.None{}, err
		}
		found, err := pdk.Do(t, abi.FSChanges, abi.ChangesArgs{Watch: from.Watch, After: after})
		if err != nil {
			return abi.None{}, err
		}
		if i := slices.IndexFunc(found.Changes, in.wants); i >= 0 {
			return replyBothWays(t, waitResult{from.event(found.Changes[i])})
		}
		after = found.Next
	}
	return abi.None{}, pdk.Fail(408, "nothing of that kind happened to %s within %v seconds", in.Path, in.Timeout)
}

// feed is the state of a stream of events. A subscription carries it from one
// batch to the next, so the stream holds no instance.
type feed struct {
	Source source     `json:"source"`
	ID     string     `json:"id"`
	Stream abi.Handle `json:"stream"`
	Cursor int64      `json:"cursor"`
}

type position struct {
	WatcherID string `json:"watcher_id"`
	Cursor    int64  `json:"cursor"`
}

// wantsJSON reports whether a client would wait in vain for a stream to end.
// The stock SDKs accept anything, yet read the whole reply as JSON.
func wantsJSON(headers map[string]string) bool {
	accept := headers["accept"]
	return !strings.Contains(accept, "text/event-stream") && (strings.Contains(accept, "application/json") || headers["x-fern-language"] != "")
}

func streamEvents(t *pdk.Task, in watcherID) (abi.None, error) {
	if wantsJSON(t.Request().Headers) {
		return poll(t, pollInput{WatcherID: in.WatcherID})
	}
	s, err := findWatcher(t, in.WatcherID)
	if err != nil {
		return abi.None{}, err
	}
	f := feed{Source: s.State.source(), ID: s.Name}
	if seq, ok := strings.CutPrefix(t.Request().Headers["last-event-id"], s.Name+":"); ok {
		f.Cursor, _ = strconv.ParseInt(seq, 10, 64) // one that is not ours starts from the beginning
	}
	stream, err := t.StreamEventsFor(s.Handle)
	if err != nil {
		return abi.None{}, err
	}
	f.Stream = stream.Handle
	if err := stream.Event("watch_started", position{WatcherID: f.ID, Cursor: f.Cursor}); err != nil {
		return abi.None{}, err
	}
	return abi.None{}, pushEvents(t, f, abi.Fired{})
}

func pushEvents(t *pdk.Task, f feed, _ abi.Fired) error {
	err := f.push(t)
	if err != nil {
		_ = t.Close(f.Stream) // nothing would ever write to it again
	}
	return err
}

func (f feed) push(t *pdk.Task) error {
	found, err := pdk.Do(t, abi.FSChanges, abi.ChangesArgs{Watch: f.Source.Watch, After: f.Cursor})
	if err != nil {
		return err
	}
	var text []byte
	if found.Lost {
		data, _ := json.Marshal(position{WatcherID: f.ID, Cursor: found.Next}) // cannot fail
		text = fmt.Appendf(text, "event: overflow\ndata: %s\n\n", data)
	}
	for _, c := range found.Changes {
		data, _ := json.Marshal(f.Source.event(c)) // cannot fail
		text = fmt.Appendf(text, "event: file_change\nid: %s:%d\ndata: %s\n\n", f.ID, c.Number, data)
	}
	if text == nil {
		text = []byte(": watching\n\n")
	}
	if _, _, err := pdk.Exchange(t, abi.StreamSend, abi.SendArgs{Stream: f.Stream}, text); err != nil {
		return err
	}
	f.Cursor = found.Next
	_, err = t.Subscribe(abi.SubscribeArgs{
		For: []abi.Condition{f.Source.after(f.Cursor)}, Timeout: pdk.Millis(heartbeat), Handler: "watch_push", Owner: f.Stream,
	}, f)
	return err
}
