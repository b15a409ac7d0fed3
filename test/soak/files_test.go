package soak_test

import (
	"bytes"
	"mime/multipart"
	"net/http"
)

// files writes or uploads a file, and downloads it. A write that a fault cuts
// short must leave the old content or the new, and no part of either.
func (c *client) files() {
	name, old, data := c.name+".bin", c.noise(1+c.random.IntN(64<<10)), c.noise(c.random.IntN(1<<20))
	// A dropped upload may still be at work, so each gets a name of its own.
	uploaded := "uploads/" + c.unique()
	c.insist("POST", "/v1/file/write", J{"file": name, "content": old, "encoding": "base64"}, "files").OK()
	c.download(name, old)

	var form bytes.Buffer
	parts := multipart.NewWriter(&form)
	path := func() { _ = parts.WriteField("path", uploaded) }
	pathFirst := c.random.IntN(2) == 0
	if pathFirst {
		path()
	}
	file, _ := parts.CreateFormFile("file", "data")
	if _, _ = file.Write(data); !pathFirst {
		path()
	}
	_ = parts.Close()
	dropped, _ := c.drop(c.Request(c.t, "POST", "/v1/file/upload", form.String(), "Content-Type", parts.FormDataContentType()))
	if !dropped {
		faulted := c.plugins.watch("files")
		r := c.Do(c.t, "POST", "/v1/file/upload", form.String(), "Content-Type", parts.FormDataContentType())
		if dropped = crashed(r.Text("message"), []string{"files"}) && faulted(); !dropped {
			r.OK()
		}
	}
	if !dropped || c.insist("GET", "/v1/file/download?path="+uploaded, nil, "files").Status != http.StatusNotFound {
		c.download(uploaded, data)
	}
	c.insist("POST", "/v1/bash/exec", J{"session_id": c.name, "command": "rm -f " + uploaded}, "bash").OK()
}

func (c *client) download(name string, want []byte) {
	path := "/v1/file/download?path=" + name
	c.drop(c.Request(c.t, "GET", path, nil))
	if r := c.insist("GET", path, nil, "files"); r.Status != http.StatusOK || !bytes.Equal(r.Body, want) {
		c.t.Errorf("%s came back as %d with %d other bytes: %.200q", name, r.Status, len(r.Body), r.Body)
	}
}
