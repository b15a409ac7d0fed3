package httpapi

import (
	"bufio"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"strings"
	"sync"
	"syscall"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/rules"
)

// This file has the forms of an [upload] other than plain bytes: gzip, length-prefixed messages, and a form of many files.

// maxParts bounds the parts that [abi.BodyPart] gives.
const maxParts = 10_000

// decoded returns the upload without its Content-Encoding.
func (u *upload) decoded(r *http.Request) (io.Reader, error) {
	switch encoding := strings.ToLower(strings.TrimSpace(r.Header.Get("Content-Encoding"))); encoding {
	case "", "identity":
		return u, nil
	case "gzip", "x-gzip":
		inflated, err := gzip.NewReader(u)
		if err != nil {
			return nil, broken("gzip stream", err)
		}
		return &gzipBody{chain: u.chain, inflated: inflated}, nil
	default:
		return nil, Failure(http.StatusUnsupportedMediaType, "the body's Content-Encoding may be gzip, not %.40q", encoding)
	}
}

// broken blames the body for an error, unless the upload has said what is wrong.
func broken(what string, err error) error {
	if abi.CodeOf(err) != "" || errors.Is(err, syscall.EFBIG) {
		return err
	}
	return abi.Errorf(abi.CodeInvalid, "the body is not a whole %s: %v", what, err)
}

// gzipBody is within limits.upload after it is inflated too.
type gzipBody struct {
	chain    *chain
	mu       sync.Mutex
	inflated io.Reader
	size     int64
}

func (b *gzipBody) Read(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	n, err := b.inflated.Read(p)
	if b.size += int64(n); b.size > int64(b.chain.MaxUpload) {
		return 0, fmt.Errorf("%w: %w", syscall.EFBIG, b.chain.errUploadSize())
	} else if err == nil || err == io.EOF { // a wrapped EOF is a body that broke off
		return n, err
	}
	return n, broken("gzip stream", err)
}

// readFirstMessage returns the JSON input of a route whose body is length-prefixed messages.
func (c *chain) readFirstMessage(out *client, body io.Reader) ([]byte, error) {
	head, input, err := rules.ReadPrefixed(&chargedReader{out: out, body: body})
	switch {
	case errors.Is(err, rules.ErrLongMessage):
		return nil, Failure(http.StatusRequestEntityTooLarge, "%v", err)
	case err != nil:
		return nil, err
	case head.End:
		return nil, abi.Errorf(abi.CodeInvalid, "the body must start with a length-prefixed message")
	case head.Flags != 0:
		return nil, Failure(http.StatusUnsupportedMediaType, "the body's first message has the flags %d; send it without compression", head.Flags)
	}
	values, err := countValues(input)
	if err != nil {
		return nil, err
	}
	return input, out.memory.cover(out.r.Context(), min(values*valueCost, int64(c.MaxBody)))
}

// chargedReader counts what is read against limits.request_memory.
type chargedReader struct {
	out  *client
	body io.Reader
	size int64
}

func (r *chargedReader) Read(p []byte) (int, error) {
	n, err := r.body.Read(p)
	r.size += int64(n)
	if refusal := r.out.memory.cover(r.out.r.Context(), r.size); refusal != nil {
		return 0, refusal
	}
	return n, err
}

// formBoundary returns "" unless the request is a multipart form.
func formBoundary(r *http.Request) string {
	if kind, options, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); kind == "multipart/form-data" {
		return options["boundary"]
	}
	return ""
}

// partsForm implements [broker.Form].
type partsForm struct {
	mu    sync.Mutex
	parts *multipart.Reader
	count int
}

func newPartsForm(body io.Reader, boundary string) *partsForm {
	return &partsForm{parts: multipart.NewReader(bufio.NewReaderSize(body, formBuffer), boundary)}
}

func (f *partsForm) Next() (abi.FormPart, io.Reader, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.count++
	part, err := f.parts.NextRawPart()
	switch {
	case err == io.EOF: //nolint:errorlint // a wrapped EOF is a form that broke off
		return abi.FormPart{End: true}, nil, nil
	case err != nil:
		return abi.FormPart{}, nil, broken("multipart form", err)
	case f.count > maxParts:
		return abi.FormPart{}, nil, abi.Errorf(abi.CodeLimit, "a form may have at most %d parts", maxParts)
	}
	// Part.FileName would drop the folders.
	_, names, err := mime.ParseMediaType(part.Header.Get("Content-Disposition"))
	if err != nil {
		return abi.FormPart{}, nil, broken("multipart form", err)
	}
	return abi.FormPart{Name: names["name"], FileName: names["filename"]}, partContent{f, part, f.count}, nil
}

type partContent struct {
	form   *partsForm
	part   *multipart.Part
	number int
}

func (c partContent) Read(p []byte) (n int, err error) {
	c.form.mu.Lock()
	defer c.form.mu.Unlock()
	if c.form.count != c.number {
		return 0, abi.Errorf(abi.CodeConflict, "the form has moved on to its next part")
	}
	for n < len(p) && err == nil { // so that each write to disk is a large one
		var more int
		more, err = c.part.Read(p[n:])
		n += more
	}
	if err == nil || err == io.EOF { //nolint:errorlint // a wrapped EOF is a form that broke off
		return n, err
	}
	return n, broken("multipart form", err)
}
