package files_test

import (
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

const (
	formType = "multipart/form-data; boundary=edge"
	formEnd  = "--edge--\r\n"
)

func partHead(name string) string {
	if name == "file" {
		return "--edge\r\nContent-Disposition: form-data; name=\"file\"; filename=\"../sent.txt\"\r\n\r\n"
	}
	return "--edge\r\nContent-Disposition: form-data; name=\"" + name + "\"\r\n\r\n"
}

// parts encodes names and values as a form, without its end.
func parts(pairs ...string) (body string) {
	for i := 0; i < len(pairs); i += 2 {
		body += partHead(pairs[i]) + pairs[i+1] + "\r\n"
	}
	return body
}

func (b box) postForm(body string) harness.Reply {
	b.t.Helper()
	return b.Do(b.t, "POST", "/v1/file/upload", body, "Content-Type", formType)
}

func (b box) upload(pairs ...string) harness.Reply {
	b.t.Helper()
	return b.postForm(parts(pairs...) + formEnd)
}

// stream sends a form of unknown length, and returns the reply's text.
func (b box) stream(body ...io.Reader) (string, error) {
	r := b.Request(b.t, "POST", "/v1/file/upload", nil, "Content-Type", formType)
	r.Body, r.GetBody, r.ContentLength = io.NopCloser(io.MultiReader(body...)), nil, -1
	reply, err := http.DefaultClient.Do(r)
	if err != nil {
		return "", err
	}
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	return string(text), err
}

func (b box) open(path string, headers ...string) io.Reader {
	reply, err := http.DefaultClient.Do(b.Request(b.t, "GET", path, nil, headers...))
	b.must(err)
	b.t.Cleanup(func() { reply.Body.Close() })
	return reply.Body
}

func (b box) drafts() int {
	found, _ := filepath.Glob(b.at(".sandhost-*"))
	return len(found)
}

func uploads(b box) {
	b.upload("path", b.at("new/a"), "file", "first").OK(J{"file_path": b.at("new/a"), "file_size": 5, "success": true})
	b.upload("file", "\x00\r\n", "path", b.at("b")).OK(J{"file_size": 3})
	b.upload("path", b.dir, "file", "").OK(J{"file_path": b.at("sent.txt"), "file_size": 0})
	b.upload("file", "x").OK(J{"file_path": b.Workspace + "/sent.txt"})
	b.holds("b", "\x00\r\n")
	b.Post(b.t, "/v1/bash/exec", J{"command": "echo more >> new/a", "exec_dir": b.dir}).OK(J{"exit_code": 0})
	b.holds("new/a", "firstmore\n")

	b.upload("path", b.at("b")).Fails(422, "file", "required")
	b.upload("file", "1", "file", "2").Fails(422, "only once")
	b.upload("path", b.at("b"), "file", "1", "file", "2").Fails(200, "only once")
	b.upload("path", "a\x00", "file", "1").Fails(422, "NUL")
	b.call("upload", J{"file": "x"}).Fails(422, "multipart")
	b.holds("b", "\x00\r\n")
}

func puts(b box) {
	put := func(name, query, content string) harness.Reply {
		return b.Do(b.t, "PUT", "/v1/file/upload?path="+b.at(name)+query, content)
	}
	put("d/a", "&overwrite=false", "first").OK(J{"file_path": b.at("d/a"), "file_size": 5})
	put("d/a", "&overwrite=false", "second").Fails(200).Has("data.error_type", "already_exists")
	put("d", "", "third").Fails(200, "is a directory")
	b.holds("d/a", "first")
	put("d/a", "", "fourth").OK()
	b.holds("d/a", "fourth")
}

func interruptedUpload(b box) {
	head := parts("path", b.put("a", "old")) + partHead("file")
	b.postForm(head+"half").Fails(200, "not a whole multipart form")

	body, client := io.Pipe()
	done := make(chan error)
	go func() {
		_, err := b.stream(strings.NewReader(head+strings.Repeat("x", 1<<20)), body)
		done <- err
	}()
	harness.Eventually(b.t, "the upload has begun", func() bool { return b.drafts() == 1 })
	b.finds("list", nil, "a")
	client.CloseWithError(io.ErrUnexpectedEOF)
	if <-done == nil {
		b.t.Error("the broken upload was answered")
	}
	harness.Eventually(b.t, "the draft is gone", func() bool { return b.drafts() == 0 })
	b.holds("a", "old")
}

func downloads(b box) {
	path := "/v1/file/download?path=" + url.QueryEscape(b.put("é\"\r\n.html", "<script>0123"))
	whole := b.Get(b.t, path)
	for name, want := range map[string]string{
		"Content-Type": "application/octet-stream", "Content-Length": "12", "X-Content-Type-Options": "nosniff",
		"Content-Disposition": `attachment; filename="____.html"; filename*=UTF-8''%C3%A9%22%0D%0A.html`,
	} {
		if got := whole.Header.Get(name); got != want {
			b.t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
	for want, headers := range map[string][]string{
		"206 01": {"Range", "bytes=8-9"}, "206 123": {"Range", "bytes=-3", "If-Range", whole.Header.Get("ETag")},
		"200 <script>0123": {"Range", "bytes=8-", "If-Range", `"older"`}, "416 ": {"Range", "bytes=99-"},
	} {
		if got := b.Do(b.t, "GET", path, nil, headers...); !strings.HasPrefix(fmt.Sprintf("%d %s", got.Status, got.Body), want) {
			b.t.Errorf("%q gave %d %q, want %s", headers, got.Status, got.Body, want)
		}
	}
	b.Get(b.t, "/v1/file/download?path="+b.at("none")).Fails(404, "none")
	b.Get(b.t, "/v1/file/download?path="+b.dir).Fails(400, "directory")
}

func abortedDownload(b box) {
	const size = 1 << 30 // more than any socket holds
	file := b.put("a", "")
	b.must(os.Truncate(file, size))
	body := b.open("/v1/file/download?change_policy=abort&path=" + file)
	b.must(os.Truncate(file, size+1))
	if n, err := io.Copy(io.Discard, body); err == nil {
		b.t.Errorf("the download of a changed file ended well, with %d bytes", n)
	}
}

// resetPeak returns a function that says by how many bytes the server's peak memory has grown since.
func (b box) resetPeak() func() int {
	peak := func() int {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", b.PID))
		m := regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)
		if m == nil {
			return 0 // only Linux tells
		}
		kib, _ := strconv.Atoi(string(m[1]))
		return kib << 10
	}
	_ = os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", b.PID), []byte("5"), 0) // where it fails, the peak so far stands
	before := peak()
	return func() int { return peak() - before }
}

func TestLargeTransfersStreamInFlatMemory(t *testing.T) {
	const size = 200 << 20
	b := start(t, "[limits]\nrequest_body = \"1 KiB\"\nupload = \"201 MiB\"\n")
	b.upload("file", "loads the plugin").OK()
	growth := b.resetPeak()
	field := parts("path", b.at("large"))
	for i, around := range [][2]string{{field, ""}, {"", field}} {
		sent, received := crc32.NewIEEE(), crc32.NewIEEE()
		content := io.TeeReader(io.LimitReader(rand.NewChaCha8([32]byte{byte(i)}), size), sent)
		reply, err := b.stream(strings.NewReader(around[0]+partHead("file")), content, strings.NewReader("\r\n"+around[1]+formEnd))
		b.must(err)
		n, err := io.Copy(received, b.open("/v1/file/download?path=large"))
		if err != nil || n != size || received.Sum32() != sent.Sum32() {
			t.Errorf("got back %d bytes, or other ones (%v), after %s", n, err, reply)
		}
	}
	if grown := growth(); grown > size/2 {
		t.Errorf("the server grew by %d MiB", grown>>20)
	}
}

func TestUploadsHaveALimit(t *testing.T) {
	b := start(t, "[limits]\nupload = \"8 KiB\"\n")
	field, file := parts("path", b.put("a", "old")), parts("file", strings.Repeat("x", 16<<10))
	b.postForm(field+file+formEnd).Fails(413, "limits.upload")
	for _, form := range []string{field + file, file + field} {
		if reply, err := b.stream(strings.NewReader(form + formEnd)); err != nil || !strings.Contains(reply, "limits.upload") {
			t.Errorf("a body of unknown length got %s, %v", reply, err)
		}
	}
	if b.holds("a", "old"); b.drafts() > 0 {
		t.Error("a draft is left")
	}
}
