package netcmd

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"compress/zlib"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"strings"
	"syscall"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/workspace"
)

// sink is stdout, or a file that is made at the first write, so that a failed request leaves an old one alone.
type sink struct {
	curl *curl
	name string
	file workspace.File
}

func (s *sink) Write(p []byte) (n int, err error) {
	c := s.curl
	if s.name != "-" && s.file == nil {
		if c.Has("create-dirs") {
			_ = c.FS.MkdirAll(path.Dir(c.Path(s.name)), 0o750&^c.Umask) // creating the file says what is wrong
		}
		if s.file, err = c.Create(s.name); err != nil {
			s.file = nil
			return 0, failf(cannotWrite, "Failed to open the file %s", command.Describe(err))
		}
	}
	if s.file != nil {
		n, err = s.file.Write(p)
	} else if len(p) > 0 {
		n, err = c.Stdout.Write(p)
	}
	if err != nil && !errors.Is(err, syscall.EPIPE) {
		err = failf(cannotWrite, "Failure writing output to destination: %s", command.Reason(err))
	}
	return n, err
}

func (s *sink) close() (err error) {
	if s.file != nil {
		err, s.file = s.file.Close(), nil
	}
	return err
}

func (t *transfer) log(mark string, head []byte) {
	for line := range bytes.Lines(head) {
		_, _ = fmt.Fprintf(t.Stderr, "%s %s", mark, line) // there is nowhere else to say it
	}
}

func (t *transfer) logRequest(r *http.Request) {
	if t.Has("v") {
		head := bytes.NewBufferString(r.Method + " " + r.URL.RequestURI() + " HTTP/1.1\r\nHost: " + r.Host + "\r\n")
		_ = r.Header.Write(head)
		t.log(">", append(head.Bytes(), "\r\n"...))
	}
}

// showHead prints the response's headers in the order of their names, as net/http does not keep theirs.
func (t *transfer) showHead() error {
	r, header := t.response, t.response.Header.Clone()
	if len(r.TransferEncoding) > 0 {
		header["Transfer-Encoding"] = r.TransferEncoding
	}
	head := bytes.NewBufferString(r.Proto + " " + r.Status + "\r\n")
	if r.ProtoMajor == 2 {
		head = bytes.NewBufferString(fmt.Sprintf("HTTP/2 %d \r\n", r.StatusCode))
		header = http.Header{}
		for name, values := range r.Header {
			header[strings.ToLower(name)] = values
		}
	}
	_ = header.Write(head)
	head.WriteString("\r\n")
	if t.headBytes += int64(head.Len()); t.Has("v") {
		t.log("<", head.Bytes())
	}
	_, err := t.headers.Write(head.Bytes())
	if err == nil && t.Has("i", "I") {
		_, err = t.out.Write(head.Bytes())
	}
	return err
}

func (t *transfer) receive(ctx context.Context) (err error) {
	r := t.response
	var verdict error
	if r.StatusCode >= http.StatusBadRequest && t.Has("f", "fail-with-body") {
		if verdict = failf(httpError, "The requested URL returned error: %d", r.StatusCode); t.Has("f") {
			return verdict
		}
	}
	if t.method == http.MethodHead {
		return verdict
	}
	checkSize := func(size int64) error {
		if most := t.numbers["max-filesize"]; most > 0 && float64(size) > most {
			return failf(tooLarge, "Maximum file size exceeded")
		} else if err := t.access.checkSize(size); err != nil {
			t.refused = true
			return failf(tooLarge, "%s", err)
		}
		return nil
	}
	if err := checkSize(r.ContentLength); err != nil {
		return err
	}
	var body io.Reader = r.Body
	switch encoding := strings.ToLower(r.Header.Get("Content-Encoding")); {
	case !t.Has("compressed") || encoding == "" || encoding == "identity" || r.ContentLength == 0:
	case encoding == "gzip" || encoding == "x-gzip":
		body, err = gzip.NewReader(body)
	case encoding == "deflate":
		body, err = zlib.NewReader(body)
	default:
		err = fmt.Errorf("unrecognized content encoding %q", encoding)
	}
	if err != nil {
		return failf(badEncoding, "Error while processing content unencoding: %s", err)
	}
	for buf := make([]byte, 32<<10); ; {
		n, err := body.Read(buf)
		if err := checkSize(t.received + int64(n)); err != nil {
			return err
		}
		if _, err := t.out.Write(buf[:n]); err != nil {
			return err
		}
		if t.received += int64(n); errors.Is(err, io.EOF) {
			return verdict
		} else if err = cmp.Or(err, ctx.Err()); err != nil {
			return t.classify(ctx, err)
		}
	}
}
