package netcmd

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"compress/zlib"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"path"
	"strings"
	"syscall"
	"time"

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
		} else if most := cmp.Or(t.access.MaxResponseBytes, defaultResponseBytes); most >= 0 && size > most {
			t.refused = true
			return failf(tooLarge, "the limit of %d bytes in a response is passed; raise it with the network option MaxResponseBytes", most)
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

// timed returns a context in which a request notes when each phase of connecting ends.
func (t *transfer) timed(ctx context.Context) context.Context {
	mark := func(phase int) { t.phases[phase].Store(int64(time.Since(t.started))) }
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		DNSDone: func(httptrace.DNSDoneInfo) { mark(0) }, ConnectDone: func(string, string, error) { mark(1) },
		TLSHandshakeDone: func(tls.ConnectionState, error) { mark(2) }, GotConn: func(httptrace.GotConnInfo) { mark(3) },
	})
}

// variables returns what -w can print.
func (t *transfer) variables(f *failure) map[string]any {
	r, total := &http.Response{}, time.Since(t.started).Seconds()
	if t.response != nil {
		r = t.response
	}
	f = cmp.Or(f, &failure{})
	v := map[string]any{
		"http_code": r.StatusCode, "response_code": r.StatusCode, "content_type": r.Header.Get("Content-Type"), "method": t.method,
		"http_version": strings.TrimSuffix(fmt.Sprintf("%d.%d", r.ProtoMajor, r.ProtoMinor), ".0"), "url": t.address, "url_effective": t.address,
		"redirect_url": "", "filename_effective": "", "num_redirects": t.redirects, "exitcode": f.code, "errormsg": f.text,
		"size_download": t.received, "size_header": t.headBytes, "size_upload": len(t.content.body),
		"time_total": total, "time_starttransfer": t.firstByte.Seconds(), "speed_download": int64(float64(t.received) / max(total, 1e-6)),
	}
	for i, name := range []string{"time_namelookup", "time_connect", "time_appconnect", "time_pretransfer"} {
		v[name] = time.Duration(t.phases[i].Load()).Seconds()
	}
	if t.url != nil {
		v["url_effective"], v["scheme"] = t.url.String(), strings.ToUpper(t.url.Scheme)
	}
	if next := t.location(); next != nil {
		v["redirect_url"] = next.String()
	}
	if t.out.name != "-" {
		v["filename_effective"] = t.out.name
	}
	return v
}

func (t *transfer) writeOut(f *failure) (err error) {
	format, _ := t.Value("w")
	if name, fromFile := strings.CutPrefix(format, "@"); fromFile {
		format, err = t.read(name)
	}
	variables, to := t.variables(f), t.Stdout
	for format != "" && err == nil {
		text := format[:1]
		name, rest, closed := strings.Cut(format, "}")
		header, isHeader := strings.CutPrefix(name, "%header{")
		name, isVariable := strings.CutPrefix(name, "%{")
		switch value := variables[name]; {
		case !closed || !isHeader && !isVariable:
			rest = format[1:]
			if plain, escaped := map[string]string{`\n`: "\n", `\r`: "\r", `\t`: "\t", "%%": "%"}[format[:min(2, len(format))]]; escaped {
				text, rest = plain, format[2:]
			}
		case isHeader:
			if text = ""; t.response != nil {
				text = t.response.Header.Get(header)
			}
		case name == "stdout":
			text, to = "", t.Stdout
		case name == "stderr":
			text, to = "", t.Stderr
		case name == "json":
			encoded, _ := json.Marshal(variables) // numbers and strings
			text = string(encoded)
		case value == nil:
			text = ""
			t.Warnf("unknown --write-out variable: '%s'", name)
		case strings.HasSuffix(name, "_code"):
			text = fmt.Sprintf("%03d", value)
		case strings.HasPrefix(name, "time_"):
			text = fmt.Sprintf("%.6f", value)
		default:
			text = fmt.Sprint(value)
		}
		_, err = io.WriteString(to, text)
		format = rest
	}
	return err
}
