package abi_test

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"mime/multipart"
	"net/url"
	"testing"

	"github.com/sandhost/sandhost/abi/rules"
	"github.com/sandhost/sandhost/test/harness"
)

func prefixed(flags int, message string) string {
	return string(rules.AppendPrefix(nil, flags, len(message))) + message
}

func gzipped(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write([]byte(text)) // a buffer cannot fail
	_ = w.Close()
	return out.String()
}

func responseOf(r harness.Reply) response {
	return response{Status: r.Status, Body: string(r.Body), JSON: decode(r.Body)}
}

// postMessages sends two length-prefixed messages, as the user "ann".
func (r relay) postMessages(t *testing.T, calls string) response {
	first, _ := json.Marshal(harness.J{"calls": calls})
	return responseOf(r.Do(t, "POST", "/v1/prefixed", prefixed(0, string(first))+prefixed(2, "second"), "Authorization", "Basic YW5uOg=="))
}

// postForm sends a gzipped form of three files.
func (r relay) postForm(t *testing.T, calls string) response {
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	for _, file := range [][2]string{{"/some/folder/a", "first"}, {"skipped", "second"}, {"b", "third"}, {"again", "fourth"}} {
		w, _ := form.CreateFormFile("file", file[0]) // a buffer cannot fail
		_, _ = w.Write([]byte(file[1]))
	}
	_ = form.Close()
	return responseOf(r.Do(t, "POST", "/v1/streamed?calls="+url.QueryEscape(calls), gzipped(body.String()), "Content-Type", form.FormDataContentType(), "Content-Encoding", "gzip"))
}
