package image

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/sandhost/sandhost/abi"
)

// reportEvery spaces the reports of one stream's progress.
const reportEvery = 200 * time.Millisecond

// unreadable explains the failure to read an archive or a layer, unless it is explained already.
func unreadable(err error) error {
	_, tooLarge := errors.AsType[*http.MaxBytesError](err)
	switch {
	case tooLarge, abi.CodeOf(err) != "":
		return err
	case errors.Is(err, io.ErrUnexpectedEOF):
		return errCutOff
	}
	return badImage("the archive is damaged: %v", err)
}

var errCutOff = badImage("the archive is cut off before its end")

// boundedReader fails with an error of the caller's, once more than left bytes have come.
type boundedReader struct {
	io.Reader
	left     int64
	exceeded error
}

func (r *boundedReader) Read(p []byte) (int, error) {
	if r.left < 0 {
		return 0, r.exceeded
	}
	n, err := r.Reader.Read(p[:min(int64(len(p)), r.left+1)])
	r.left -= int64(n)
	if r.left < 0 {
		return 0, r.exceeded
	}
	return n, err
}

// contextReader fails once its context has ended.
type contextReader struct {
	ctx context.Context
	io.Reader
}

func (r contextReader) Read(p []byte) (int, error) {
	if err := context.Cause(r.ctx); err != nil {
		return 0, err
	}
	return r.Reader.Read(p)
}

// progressReader reports how much has been read, at first and then now and again.
type progressReader struct {
	io.Reader
	progress Progress
	report   func(Progress)
	reported time.Time
}

func (r *progressReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	r.progress.Done += int64(n)
	if n > 0 && time.Since(r.reported) >= reportEvery {
		r.reported = time.Now()
		r.report(r.progress)
	}
	return n, err
}

// tarTrailer is the number of zero bytes that end a tar.
const tarTrailer = 1024

// wholeTar fails at the end of a stream that does not end as a tar does.
// Go's tar reader takes a cut between two files for the end.
type wholeTar struct {
	io.Reader
	// zeros counts the zero bytes that the stream so far ends with.
	zeros int
}

func (r *wholeTar) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	last := n
	for last > 0 && p[last-1] == 0 && n-last < tarTrailer {
		last--
	}
	if last > 0 {
		r.zeros = 0
	}
	r.zeros += n - last
	if errors.Is(err, io.EOF) && r.zeros < tarTrailer {
		err = errCutOff
	}
	return n, err
}
