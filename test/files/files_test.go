// Package files_test tests /v1/file through the built server.
package files_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

type J = harness.J

// box is a server, and a folder in its workspace that is one test's own.
type box struct {
	*harness.Server
	t   *testing.T
	dir string
}

func start(t *testing.T, config string) box {
	s := harness.Start(t, harness.Options{Config: config})
	s.CheckReplies(t)
	return box{s, t, s.Workspace}
}

// TestFiles shares one server among the tests that need nothing else of it.
func TestFiles(t *testing.T) {
	s := start(t, "")
	for name, test := range map[string]func(box){
		"ReadCountsLinesFromZero": readLines, "WriteEncodings": writeEncodings, "FailuresAreTyped": typedFailures,
		"SpecialAndHugeFilesDoNotHang": specialFiles, "EditsKeepTheRest": editsKeepTheRest, "ConcurrentEditsLoseNothing": concurrentEdits,
		"Editor": editor, "UndoIsBoundedAndLosesNothing": undo, "ListFindAndGlob": listings, "GrepAndSearch": greps,
		"UploadInAnyOrder": uploads, "PutReplacesOnlyWhatItMay": puts, "InterruptedUploadLeavesTheOldContent": interruptedUpload, "Download": downloads,
		"DownloadAbortsOnChange": abortedDownload, "WatchTellsEachKind": watchKinds, "WatchFollowsMovedFolders": watchMovedFolder,
		"WatchSaysOverflow": watchOverflow, "WaitForAPath": waitForPath, "MCPTools": tools,
	} {
		t.Run(name, func(t *testing.T) {
			b := box{s.Server, t, filepath.Join(s.Workspace, name)}
			b.must(os.Mkdir(b.dir, 0o755))
			test(b)
		})
	}
}

func (b box) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

func (b box) at(name string) string { return filepath.Join(b.dir, name) }

func (b box) put(name, content string) string {
	harness.WriteFile(b.t, b.at(name), content)
	return b.at(name)
}

func (b box) holds(name, want string) {
	b.t.Helper()
	if got, err := os.ReadFile(b.at(name)); err != nil || string(got) != want {
		b.t.Errorf("%s holds %.200q (%v), want %.200q", name, got, err, want)
	}
}

func (b box) call(route string, body J) harness.Reply {
	b.t.Helper()
	return b.Post(b.t, "/v1/file/"+route, body)
}

// fails asserts a FileOperationError of a type, whose message has the texts.
func (b box) fails(route string, body J, kind string, texts ...string) harness.Reply {
	b.t.Helper()
	return b.call(route, body).Fails(200, texts...).Has("data.error_type", kind)
}

func readLines(b box) {
	file := b.put("a.txt", "zero\r\none\ntwo")
	for want, span := range map[string]J{
		"zero\r\none\ntwo": {}, "one\n": {"start_line": 1, "end_line": 2}, "two": {"start_line": -1},
		"zero\r\none\n": {"end_line": -1}, "": {"end_line": 0}, "one\ntwo": {"start_line": 1, "end_line": 1e30},
	} {
		span["file"] = file
		b.call("read", span).OK(J{"content": want, "file": file, "line_count": len(slices.Collect(strings.Lines(want)))})
	}
	b.call("read", J{"file": file, "start_line": -2, "end_line": 2}).OK(J{"content": "one\n", "line_count": 1})
	b.call("read", J{"file": file, "start_line": 9}).OK(J{"content": "", "line_count": 0})
	b.call("read", J{"file": b.put("latin", "caf\xe9")}).OK(J{"content": "caf\ufffd"}).Has("hint", "download")
}

func writeEncodings(b box) {
	file := b.at("new/deep/a")
	b.call("write", J{"file": file, "content": "é", "leading_newline": true, "trailing_newline": true}).OK(J{"bytes_written": 4})
	b.call("write", J{"file": file, "content": "AP8=", "encoding": "base64", "append": true, "trailing_newline": true}).OK(J{"bytes_written": 2})
	b.call("write", J{"file": file, "content": "é", "encoding": "raw", "append": true}).OK(J{"bytes_written": 1})
	b.fails("write", J{"file": file, "content": "€", "encoding": "raw"}, "decode_error", "U+20AC")
	b.fails("write", J{"file": file, "content": "!!", "encoding": "base64"}, "decode_error", "base64")
	b.holds("new/deep/a", "\né\n\x00\xff\xe9")
}

func typedFailures(b box) {
	file := b.put("a", "x")
	missing := b.fails("read", J{"file": b.at("none"), "sudo": true}, "not_found", "none").Has("data.exception_type", "FileNotFoundError")
	if missing.Int("data.errno") != int(syscall.ENOENT) || missing.Text("data.errno_name") != "ENOENT" || missing.Text("data.operation") != "read" {
		b.t.Errorf("got %s", missing.Body)
	}
	b.must(os.Symlink("loop", b.at("loop")))
	b.fails("read", J{"file": b.at("loop")}, "invalid_path")
	b.fails("read", J{"file": b.dir}, "invalid_target", "directory")
	b.fails("write", J{"file": b.dir, "content": ""}, "invalid_target", "directory")
	b.fails("write", J{"file": file + "/below", "content": ""}, "invalid_target")
	b.fails("write", J{"file": b.at(strings.Repeat("x", 300)), "content": ""}, "invalid_path")
	b.fails("list", J{"path": file}, "invalid_target")
	b.fails("replace", J{"file": file, "old_str": "", "new_str": "y"}, "invalid_argument", "empty")
	b.fails("search", J{"file": file, "regex": "(?<=x)"}, "invalid_argument", "RE2")
	b.fails("glob", J{"path": b.dir, "pattern": "[a"}, "invalid_argument", "bracket")
	b.fails("glob", J{"path": b.dir, "pattern": "../*"}, "invalid_argument", "below")
	b.fails("grep", J{"path": b.dir, "pattern": "x", "type": "cobol"}, "invalid_argument", "rust")
	b.fails("grep", J{"path": b.dir, "pattern": "x", "max_file_size": "NaN"}, "invalid_argument", "500K")
	b.call("read", J{"file": "a\x00b"}).Fails(422, "file", "NUL")
	if b.Isolation == harness.Namespace { // where the server has no process
		b.fails("read", J{"file": "/proc/self/environ"}, "not_found")
		b.fails("read", J{"file": "/proc/1/environ"}, "permission_denied")
	} else if _, err := os.Stat("/proc/self/environ"); err == nil {
		b.fails("read", J{"file": "/proc/self/environ"}, "permission_denied")
	}
}

func specialFiles(b box) {
	b.must(syscall.Mkfifo(b.at("pipe"), 0o644))
	for _, file := range []string{b.at("pipe"), "/dev/zero"} {
		b.fails("read", J{"file": file}, "invalid_target", "not a regular file")
		b.fails("search", J{"file": file, "regex": "x"}, "invalid_target")
		b.Get(b.t, "/v1/file/download?path="+file).Fails(400, "not a regular file")
	}
	b.fails("write", J{"file": b.at("pipe"), "content": "x"}, "invalid_target")
	b.fails("write", J{"file": b.at("pipe"), "content": "x", "append": true}, "invalid_target")
	b.fails("list", J{"path": b.at("pipe")}, "invalid_target")
	huge := b.put("huge", "first\n")
	b.must(os.Truncate(huge, 1<<30))
	b.call("read", J{"file": huge, "end_line": 1}).OK(J{"content": "first\n"})
	b.fails("read", J{"file": huge}, "too_large", "16 MiB")
	b.fails("replace", J{"file": huge, "old_str": "first", "new_str": "x"}, "too_large", "16 MiB")
	b.fails("search", J{"file": huge, "regex": "x"}, "too_large", "64 MiB")
	b.call("grep", J{"path": b.dir, "pattern": "first"}).OK(J{"match_count": 0}).Has("hint", "max_file_size: 1")
}

func TestGrantsHoldAgainstSymlinks(t *testing.T) {
	b := start(t, "[plugins.files.grants]\nwrite = [\"$WORKSPACE\"]\n")
	secret := filepath.Join(b.Dir, "outside", "secret")
	harness.WriteFile(t, secret, "needle")
	b.must(os.Symlink(filepath.Dir(secret), b.at("out")))
	b.must(os.Symlink(secret, b.at("link")))
	b.fails("read", J{"file": "link"}, "permission_denied", "grants.read")
	b.fails("replace", J{"file": "out/secret", "old_str": "needle", "new_str": "", "sudo": true}, "permission_denied")
	b.fails("list", J{"path": "out"}, "permission_denied")
	b.upload("path", "out/secret", "file", "x").Fails(200, "grants.write")
	b.Get(t, "/v1/file/download?path=link").Fails(403)
	b.call("watch", J{"path": "out"}).Fails(403)
	b.call("grep", J{"path": ".", "pattern": "needle"}).OK(J{"match_count": 0})
	b.call("find", J{"path": ".", "glob": "secret"}).OK(J{"files": []string{}})
	b.holds("link", "needle")

	id := b.watch(J{"path": "."})
	b.put("inside", "x")
	b.awaitEvent(id, 0, "create inside")
}
