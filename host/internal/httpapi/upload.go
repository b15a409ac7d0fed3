package httpapi

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"net"
	"net/http"
	"net/url"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
	"unicode/utf8"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/manifest"
	"github.com/sandhost/sandhost/host/internal/share"
)

// The limits of a form, beside its file.
const (
	maxFormFields = 64
	maxFormField  = 64 << 10
)

// formBuffer spares system calls, as package multipart reads 4 KiB at a time.
const formBuffer = 128 << 10

// upload is a request's body, which a plugin's operation reads on a goroutine
// of its own, and so perhaps when the request has ended.
type upload struct {
	chain   *chain
	control *http.ResponseController
	body    io.Reader
	closed  atomic.Bool

	mu       sync.Mutex // held during a read
	received int64

	// spool holds a form's file that came before its fields, and has no name.
	spool   *os.File
	spooled int64
	room    share.Account
}

func (u *upload) Read(p []byte) (int, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.closed.Load() {
		return 0, net.ErrClosed
	}
	// A large body may take any time, so long as it keeps coming.
	_ = u.control.SetReadDeadline(time.Now().Add(stallTime)) // the read reports a closed connection
	n, err := u.body.Read(p)
	switch u.received += int64(n); {
	case u.received > int64(u.chain.MaxUpload):
		return 0, fmt.Errorf("%w: %w", syscall.EFBIG, u.chain.errUploadSize())
	case err == nil, errors.Is(err, io.EOF):
		_ = u.control.SetReadDeadline(time.Time{})
		return n, err
	}
	return n, abi.Errorf(abi.CodeClosed, "the body broke off after %d bytes: %v", u.received, err)
}

func (c *chain) errUploadSize() error {
	return Failure(http.StatusRequestEntityTooLarge, "the body is larger than %v, which is limits.upload", c.MaxUpload)
}

// close ends all reading. It must be called before the request ends.
func (u *upload) close() {
	if u == nil {
		return
	}
	if u.closed.Store(true); !u.mu.TryLock() {
		_ = u.control.SetReadDeadline(time.Now())
		u.mu.Lock()
	}
	defer u.mu.Unlock()
	if u.spool != nil {
		_ = u.spool.Close() // nothing in it is needed now
		u.room.Give(u.spooled)
	}
}

// openUpload is for a route whose body does not go to the guest. It returns the JSON of a form's fields or of the first message, and the data to stream.
func (c *chain) openUpload(out *client, endpoint *manifest.Route) (input []byte, body io.Reader, err error) {
	if out.r.ContentLength > int64(c.MaxUpload) {
		return nil, nil, c.errUploadSize()
	}
	out.upload = &upload{chain: c, control: http.NewResponseController(out.w), body: out.r.Body, room: c.Spool.For(out.owner)}
	if body, err = out.upload.decoded(out.r); err != nil {
		return nil, nil, err
	} else if endpoint.Body == manifest.BodyPrefixed {
		input, err = c.readFirstMessage(out, body)
		return input, body, err
	}
	fields := map[string]string{}
	if endpoint.Body == manifest.BodyMultipart {
		boundary := formBoundary(out.r)
		if boundary == "" && endpoint.FileIsOptional() {
			input, err = readPlainForm(body)
			return input, http.NoBody, err
		} else if boundary == "" {
			return nil, nil, formError("", "must be multipart/form-data, as curl -F sends")
		}
		parts := multipart.NewReader(bufio.NewReaderSize(body, formBuffer), boundary)
		f := &form{upload: out.upload, route: endpoint, parts: parts, fields: fields}
		if body, err = f.open(); err != nil {
			return nil, nil, err
		}
	}
	encoded, _ := json.Marshal(fields) // cannot fail
	return encoded, body, nil
}

// readPlainForm returns as JSON the fields of a form without a file, which clients send URL-encoded or as JSON.
func readPlainForm(body io.Reader) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(body, maxFormField+1))
	switch {
	case err != nil:
		return nil, err
	case len(text) > maxFormField:
		return nil, formError("", "may have at most %d bytes, unless it is multipart/form-data, as curl -F sends", maxFormField)
	case bytes.HasPrefix(bytes.TrimLeft(text, "\ufeff \t\r\n"), []byte("{")):
		return text, nil
	}
	values, err := url.ParseQuery(string(text))
	if err != nil {
		return nil, formError("", "is not a form: %v", err)
	}
	fields := map[string]string{}
	for name := range values {
		fields[name] = values.Get(name)
	}
	return json.Marshal(fields)
}

func formError(field, format string, args ...any) error {
	message := fmt.Sprintf(format, args...)
	if field == "" {
		return manifest.BadValue(message)
	}
	return manifest.BadValue(message, field)
}

// form is a multipart body of one file and some text fields.
type form struct {
	upload *upload
	route  *manifest.Route
	parts  *multipart.Reader
	count  int
	// fields has the file's name under the file's field.
	fields map[string]string
	file   *multipart.Part
}

// open reads the fields, and returns the file's content. The handler needs the
// fields first, so where more could follow the file, that waits on disk.
func (f *form) open() (io.Reader, error) {
	if err := f.readFields(); err != nil {
		return nil, err
	}
	if f.file == nil && f.route.FileIsOptional() {
		return http.NoBody, nil
	} else if f.file == nil {
		return nil, formError(f.route.FileField(), "is required")
	}
	if f.route.HasAllFields(f.fields) {
		return f, nil
	}
	spool, err := os.CreateTemp(f.upload.chain.SpoolDir, "upload-")
	if err == nil {
		f.upload.spool, err = spool, os.Remove(spool.Name())
	}
	if err != nil {
		return nil, Failure(http.StatusInsufficientStorage, "there is nowhere to hold the upload: %v", err)
	}
	if _, err := io.Copy(spooler{f.upload}, f); err != nil {
		return nil, err
	}
	return io.NewSectionReader(spool, 0, f.upload.spooled), nil
}

// Read gives the file's content. It ends well only if the whole form does.
func (f *form) Read(p []byte) (n int, err error) {
	for n < len(p) && err == nil { // so that each write to disk is a large one
		var more int
		more, err = f.file.Read(p[n:])
		n += more
	}
	if err == io.EOF { //nolint:errorlint // a wrapped EOF is a form that broke off
		if err = f.readFields(); err == nil {
			return n, io.EOF
		}
		return n, err
	}
	return n, malformed(err)
}

// readFields reads up to the file, or to the form's end.
func (f *form) readFields() error {
	for {
		part, err := f.parts.NextRawPart()
		if err == io.EOF { //nolint:errorlint // a wrapped EOF is a form that broke off
			return nil
		} else if err != nil {
			return malformed(err)
		}
		name := part.FormName()
		switch f.count++; {
		case f.count > maxFormFields:
			return formError("", "may have at most %d fields", maxFormFields)
		case name == f.route.FileField() && f.file != nil:
			return formError(name, "may be given only once")
		case name == f.route.FileField():
			f.file, f.fields[name] = part, part.FileName()
			return nil
		}
		value, err := io.ReadAll(io.LimitReader(part, maxFormField+1))
		if err != nil {
			return malformed(err)
		}
		if len(value) > maxFormField || !utf8.Valid(value) {
			return formError(name, "must be UTF-8 text of at most %d bytes; the file goes in %q", maxFormField, f.route.FileField())
		}
		f.fields[name] = string(value)
	}
}

// malformed blames the form for an error, unless the upload has said what is wrong.
func malformed(err error) error {
	if err == nil || abi.CodeOf(err) != "" || errors.Is(err, syscall.EFBIG) {
		return err
	}
	return formError("", "is not a whole multipart form: %v", err)
}

// spooler writes to an upload's spool. A sandbox's spools together are within limits.upload.
type spooler struct{ *upload }

func (s spooler) Write(p []byte) (int, error) {
	const advice = "send the other fields before the file, and it need not be held"
	if !s.room.Take(int64(len(p))) {
		return 0, abi.Errorf(abi.CodeLimit, "the uploads being held are over %v, which is limits.upload; %s", s.chain.MaxUpload, advice)
	}
	s.spooled += int64(len(p))
	n, err := s.spool.Write(p)
	if err != nil {
		return n, Failure(http.StatusInsufficientStorage, "holding the upload: %v; %s", err, advice)
	}
	return n, nil
}
