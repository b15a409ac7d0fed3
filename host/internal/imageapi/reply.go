package imageapi

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/sandhost/sandhost/host/internal/httpapi"
	"github.com/sandhost/sandhost/host/internal/image"
)

const (
	// streamType is what a client accepts to get progress: a line of JSON for each report, and then the envelope.
	streamType = "application/x-ndjson"
	// stallTime is how long a stream waits for a client that takes nothing.
	stallTime = time.Minute
	// lingerTime is how long the rest of a refused upload is taken and thrown away.
	lingerTime = 5 * time.Second
)

// reply answers one request. A stream begins only with its first report, so that an early failure has its own status.
type reply struct {
	call    *httpapi.Call
	control *http.ResponseController
	wanted  bool

	mu           sync.Mutex
	begun, ended bool
}

func newReply(c *httpapi.Call) *reply {
	return &reply{call: c, control: http.NewResponseController(c.W), wanted: strings.Contains(strings.Join(c.R.Header.Values("Accept"), ","), streamType)}
}

func (r *reply) report(progress image.Progress) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.wanted || r.ended {
		return
	}
	if !r.begun {
		r.begun = true
		_ = r.control.EnableFullDuplex() // an upload is still being read; HTTP/2 needs no telling
		r.call.W.Header().Set("Content-Type", streamType)
		r.call.W.Header().Set("Cache-Control", "no-store")
	}
	r.send(map[string]any{"progress": progress})
}

// send writes a line. If the client has gone, the request's context ends.
func (r *reply) send(line any) {
	_ = r.control.SetWriteDeadline(time.Now().Add(stallTime))
	_ = json.NewEncoder(r.call.W).Encode(line)
	_ = r.control.Flush()
}

// finish answers with the outcome. At the end of a stream, the envelope also has the status that it would have come with.
func (r *reply) finish(data any, err error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ended = true
	if err != nil && r.call.Route.Upload {
		r.linger()
	}
	switch {
	case !r.begun && err == nil:
		return r.call.Data(data)
	case !r.begun:
		return err
	case err == nil:
		r.send(map[string]any{"success": true, "message": "Operation successful", "hint": nil, "data": data, "status": http.StatusOK})
		return nil
	}
	failed, envelope := &recorder{header: http.Header{}}, map[string]any{}
	httpapi.Fail(failed, r.call.R, err)
	_ = json.Unmarshal(failed.Bytes(), &envelope) // it has just been encoded
	envelope["status"] = failed.status
	r.send(envelope)
	return err // for the log
}

// linger reads on in a refused upload. Many clients read nothing until they have sent all, and would see only a broken pipe.
func (r *reply) linger() {
	for start := time.Now(); time.Since(start) < lingerTime; {
		if _, err := io.CopyN(io.Discard, r.call.R.Body, 32<<10); err != nil {
			return
		}
	}
}

// patientWriter gives up on a client that takes nothing for [stallTime].
type patientWriter struct{ w http.ResponseWriter }

func (p patientWriter) Write(data []byte) (int, error) {
	_ = http.NewResponseController(p.w).SetWriteDeadline(time.Now().Add(stallTime))
	return p.w.Write(data)
}

// recorder keeps a reply.
type recorder struct {
	bytes.Buffer
	header http.Header
	status int
}

func (r *recorder) Header() http.Header    { return r.header }
func (r *recorder) WriteHeader(status int) { r.status = status }
