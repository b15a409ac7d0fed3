package main

import (
	"encoding/base64"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

const (
	maxDownload     = 64 << 20
	downloadSeconds = 60
	// maxStderrTail is how much of the end of a failed program's stderr is quoted.
	maxStderrTail = 1000
)

// source is a document as a file in the sandbox.
type source struct {
	file string
	// name is the path that the URI gave it, for its extension. contentType and url may be "".
	name, contentType, url string
}

// locate finds what a URI names, and puts it in a file unless it is one.
func locate(t *pdk.Task, uri string) (source, error) {
	uri = strings.TrimSpace(uri)
	switch scheme, rest, _ := strings.Cut(uri, ":"); strings.ToLower(scheme) {
	case "http", "https":
		return download(t, uri)
	case "data":
		return saveData(t, rest)
	case "file":
		// A file's name often has "#", "?" or "%" that its author did not escape.
		name := strings.TrimPrefix(rest, "//")
		if name = strings.TrimPrefix(name, "localhost"); !strings.HasPrefix(name, "/") {
			return source{}, pdk.Invalid("uri", "a file's URI has an absolute path and no host, as in file:///tmp/a.html")
		} else if plain, err := url.PathUnescape(name); err == nil {
			name = plain
		}
		return source{file: name, name: name}, nil
	}
	if strings.HasPrefix(uri, "/") {
		return source{file: uri, name: uri}, nil
	}
	return source{}, pdk.Invalid("uri", "must start with http:, https:, file: or data:, or be an absolute path")
}

// download runs curl in the sandbox, and so is bound by its network rules and reaches its ports.
func download(t *pdk.Task, uri string) (source, error) {
	scratch, err := t.Scratch("")
	if err != nil {
		return source{}, err
	}
	src := source{file: scratch.Path + "/download"}
	if err := t.WriteFile(src.file, nil); err != nil { // curl makes no file of an empty body
		return src, err
	}
	p, err := t.Spawn(abi.SpawnArgs{Runtime: "curl", Label: "curl " + uri, Args: []string{
		"-q", "--silent", "--show-error", "--location", "--globoff", "--compressed", "--proto", "=http,https",
		"--max-time", strconv.Itoa(downloadSeconds), "--max-filesize", strconv.Itoa(maxDownload),
		"--output", src.file, "--write-out", `%{http_code}\n%{url_effective}\n%{content_type}`, "--url", strings.ReplaceAll(uri, " ", "%20"),
	}}, nil)
	if err == nil {
		err = awaitDownload(t, p, src.file)
	}
	if err != nil {
		return src, err
	} else if p.ExitCode != 0 {
		return src, pdk.Fail(502, "the sandbox could not fetch %.200s: %s", uri, stderrTail(t, p))
	}
	said, err := t.ReadLog(p.Stdout.Handle, 0, p.Stdout.End)
	if err != nil {
		return src, err
	}
	status, rest, _ := strings.Cut(string(said), "\n")
	if src.url, src.contentType, _ = strings.Cut(rest, "\n"); !strings.HasPrefix(status, "2") {
		// The body says why, also if it is the sandbox's network rules that refuse.
		_, start, _ := pdk.Exchange(t, abi.FSRead, abi.FileReadArgs{Path: src.file, Length: 300}, nil)
		return src, pdk.Fail(502, "%.200s was answered with the status %s: %q", uri, status, strings.TrimSpace(string(start)))
	}
	if final, err := url.Parse(src.url); err == nil {
		src.name = final.Path
	}
	return src, nil
}

// awaitDownload waits for curl to end, and fails if its file outgrows the limit; the task's end then kills curl.
// Before 8.4, curl applies --max-filesize only to a Content-Length, and not to a chunked or compressed body.
func awaitDownload(t *pdk.Task, curl *pdk.Process, file string) error {
	const checkEvery = 50 * time.Millisecond
	for {
		if err := curl.Wait(checkEvery); err != nil {
			return err
		}
		info, err := t.Stat(file)
		if err == nil && info.Size > maxDownload {
			return pdk.Fail(502, "the document is larger than %d MiB, which is the most that is fetched", maxDownload>>20)
		} else if !curl.Running {
			return nil
		}
	}
}

// saveData takes what follows "data:".
func saveData(t *pdk.Task, rest string) (source, error) {
	contentType, text, hasComma := strings.Cut(rest, ",")
	if !hasComma {
		return source{}, pdk.Invalid("uri", "a data URI is like data:text/html,<p>hi or data:text/html;base64,PHA+aGk=")
	} else if plain, err := url.PathUnescape(text); err == nil {
		text = plain
	}
	data := []byte(text)
	contentType, encoded := strings.CutSuffix(contentType, ";base64")
	if encoded {
		var err error
		if data, err = base64.RawStdEncoding.DecodeString(strings.TrimRight(text, "=\r\n")); err != nil {
			return source{}, pdk.Invalid("uri", "its data is not base64: %v", err)
		}
	}
	scratch, err := t.Scratch("")
	if err != nil {
		return source{}, err
	}
	src := source{file: scratch.Path + "/data", contentType: contentType}
	return src, t.WriteFile(src.file, data)
}

// stderrTail returns the end of what a process has written to stderr.
func stderrTail(t *pdk.Task, p *pdk.Process) string {
	said, _ := t.ReadLog(p.Stderr.Handle, max(0, p.Stderr.End-maxStderrTail), p.Stderr.End) // the failure is worth telling without it
	return strings.TrimSpace(string(said))
}
