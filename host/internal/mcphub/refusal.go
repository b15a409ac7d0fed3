package mcphub

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
)

// unknownMethod starts the SDK's complaint about a method that the server lacks.
const unknownMethod = "JSON RPC not handled"

// messageHead is what the endpoint itself reads of a message.
type messageHead struct {
	ID     json.RawMessage `json:"id"`
	Method string          `json:"method"`
}

// refusalWriter holds back the plain-text 400 with which the SDK turns a message
// down, so that [refusalWriter.finish] can answer as JSON-RPC wants.
type refusalWriter struct {
	impatientWriter
	refused   bool
	complaint bytes.Buffer
}

func (w *refusalWriter) WriteHeader(status int) {
	if w.refused = status == http.StatusBadRequest && strings.HasPrefix(w.Header().Get("Content-Type"), "text/plain"); !w.refused {
		w.impatientWriter.WriteHeader(status)
	}
}

func (w *refusalWriter) Write(p []byte) (int, error) {
	if w.refused {
		return w.complaint.Write(p)
	}
	return w.impatientWriter.Write(p)
}

// finish answers the message in body, if the SDK has refused it.
func (w *refusalWriter) finish(body []byte, message messageHead) {
	if !w.refused {
		return
	}
	status, failure := http.StatusBadRequest, jsonrpc.Error{Code: jsonrpc.CodeInvalidRequest, Message: strings.TrimSpace(w.complaint.String())}
	switch unknown := strings.HasPrefix(failure.Message, unknownMethod); {
	case len(body) > 0 && !json.Valid(body):
		failure.Code = jsonrpc.CodeParseError
	case unknown && message.Method == "": // in a batch, none of which has run
		failure.Code = jsonrpc.CodeMethodNotFound
	case unknown && message.ID == nil: // a notification gets no answer
		w.Header().Del("Content-Type")
		w.impatientWriter.WriteHeader(http.StatusAccepted)
		return
	case unknown:
		// Clients take any other status for a failure of the connection.
		status, failure.Code, failure.Message = http.StatusOK, jsonrpc.CodeMethodNotFound, fmt.Sprintf("method not found: %.200q", message.Method)
	}
	w.Header().Set("Content-Type", "application/json")
	w.impatientWriter.WriteHeader(status)
	_ = json.NewEncoder(w.impatientWriter).Encode(struct { // the client has gone
		Version string          `json:"jsonrpc"`
		ID      json.RawMessage `json:"id"`
		Error   jsonrpc.Error   `json:"error"`
	}{"2.0", message.ID, failure})
}
