package files_test

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func (b box) watch(body J) string {
	b.t.Helper()
	body["debounce"] = 50
	return b.call("watch", body).OK().Text("data.watcher_id")
}

// awaitEvent polls until an event such as "create a.txt", and returns it and those before it.
func (b box) awaitEvent(id string, cursor int, want string) (last harness.Reply, seen string) {
	b.t.Helper()
	for {
		last = b.call("watch/"+id+"/poll", J{"cursor": cursor, "timeout": 60, "limit": 1}).OK()
		if last.Len("events") == 0 {
			b.t.Fatalf("no %q after %q", want, seen)
		}
		event := last.Text("events.0.type") + " " + last.Text("events.0.relative_path")
		if cursor, seen = last.Int("cursor"), seen+event+";"; event == want {
			return last, seen
		}
	}
}

func watchKinds(b box) {
	id, cursor := b.watch(J{"path": b.dir, "include_patterns": []string{"*.txt"}}), 0
	expect := func(want string) harness.Reply {
		b.t.Helper()
		last, seen := b.awaitEvent(id, cursor, want)
		if cursor = last.Int("cursor"); seen != want+";" {
			b.t.Errorf("got %q, want only %q", seen, want)
		}
		return last
	}
	b.put("node_modules/x.txt", "")
	b.put("other.log", "")
	file := b.at("new/deep/a.txt")
	b.call("write", J{"file": file, "content": "1"}).OK()
	expect("create new/deep/a.txt").OK(J{"events.0.path": file, "events.0.size": 1, "events.0.is_dir": false})
	b.call("write", J{"file": file, "content": "2"}).OK()
	expect("write new/deep/a.txt")
	b.must(os.Chmod(file, 0o600))
	expect("chmod new/deep/a.txt")
	b.must(os.Remove(file))
	expect("remove new/deep/a.txt")

	b.Get(b.t, "/v1/file/watch").OK().Has("watchers.0.watcher_id", "-")
	b.Do(b.t, "DELETE", "/v1/file/watch/"+id, nil).OK()
	b.call("watch/"+id+"/poll", nil).Fails(404, "no watcher")
	b.call("watch", J{"path": b.at("none")}).Fails(404)
	b.call("watch", J{"path": b.dir, "exclude": []string{"["}}).Fails(400, "bracket")
}

func watchMovedFolder(b box) {
	b.put("z/sub/a", "x")
	// The round is long enough to hold both halves of the rename.
	id := b.call("watch", J{"path": b.dir}).OK().Text("watcher_id")
	b.must(os.Rename(b.at("z"), b.at("a")))
	last, _ := b.awaitEvent(id, 0, "rename a/sub/a")
	last.OK(J{"events.0.old_path": b.at("z/sub/a")})
	cursor := last.Int("cursor")
	for _, name := range []string{"a/sub/b", "a/sub/c"} {
		b.put(name, "")
		last, _ = b.awaitEvent(id, cursor, "create "+name)
		cursor = last.Int("cursor")
	}
}

func watchOverflow(b box) {
	const kept = 10_000
	file := b.put("a", "")
	id := b.watch(J{"path": b.dir})
	for i := range kept + 5 {
		b.must(os.Link(file, b.at(fmt.Sprint(i))))
	}
	b.call("watch/"+id+"/poll", J{"timeout": 60}).OK()
	harness.Eventually(b.t, "the first events are dropped", func() bool { return b.call("watch/"+id+"/poll", J{"limit": 1}).At("overflow") == true })
	b.call("watch/"+id+"/poll", J{"since": kept, "limit": 1}).OK(J{"overflow": false, "events.0.seq": kept + 1})
	b.awaitLine(bufio.NewReader(b.open("/v1/file/watch/"+id+"/events")), "event: overflow")
}

func waitForPath(b box) {
	file := b.at("not/yet/a")
	done := make(chan harness.Reply, 1)
	go func() {
		done <- b.call("watch/wait", J{"path": file, "timeout": 100, "event_types": []string{"write"}})
	}()
	// Nothing tells when the wait has begun.
	harness.Eventually(b.t, "a write ends the wait", func() bool {
		b.put("not/yet/a", "x")
		return len(done) > 0
	})
	(<-done).OK(J{"event.path": file})
	b.call("watch/wait", J{"path": file}).OK(J{"event.type": "create", "event.relative_path": "a"})
	b.call("watch/wait", J{"path": b.at("never"), "timeout": 1}).Fails(408, "never")
}

func (b box) awaitLine(r *bufio.Reader, text string) string {
	b.t.Helper()
	for {
		line, err := r.ReadString('\n')
		if b.must(err); strings.Contains(line, text) {
			return strings.TrimSpace(line)
		}
	}
}

func TestWatchersAndUndoSurviveASwap(t *testing.T) {
	const config = "[plugins.files.config]\nmax_watchers = %d\n"
	b := start(t, fmt.Sprintf(config, 1))
	file := filepath.Join(b.Home, "edited") // out of the watcher's sight
	b.Put(t, file, "old")
	b.call(editorRoute, J{"command": "str_replace", "path": file, "old_str": "old"}).OK()
	id := b.watch(J{"path": b.dir})
	b.call("watch", J{"path": b.dir}).Fails(429, "max_watchers")
	path := "/v1/file/watch/" + id + "/events"
	events := bufio.NewReader(b.open(path))
	b.awaitLine(events, "event: watch_started")
	b.put("before", "")
	first := strings.TrimPrefix(b.awaitLine(events, "id: "), "id: ")

	b.Reload(t, fmt.Sprintf(config, 2))
	b.watch(J{"path": b.dir})
	b.put("after", "")
	b.awaitLine(events, `"relative_path":"after"`)
	if line := b.awaitLine(bufio.NewReader(b.open(path, "Last-Event-ID", first)), "relative_path"); !strings.Contains(line, `"after"`) {
		t.Errorf("the stream resumed with %s", line)
	}
	b.call(editorRoute, J{"command": "undo_edit", "path": file}).OK(J{"new_content": "old"})
	b.Do(t, "DELETE", "/v1/file/watch/"+id, nil).OK()
	if _, err := io.ReadAll(events); err != nil {
		t.Errorf("the stream ended with %v", err)
	}
}
