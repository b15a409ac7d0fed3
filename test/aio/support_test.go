// Package aio_test tries what someone who comes from AIO Sandbox expects beyond its executors.
package aio_test

import (
	"archive/zip"
	"bytes"
	"io/fs"
	"mime/multipart"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

type J = harness.J

// zipOf returns an archive. A file whose name ends in ".sh" is executable, and one with ".link" a symlink.
func zipOf(t *testing.T, files map[string]string) string {
	t.Helper()
	var data bytes.Buffer
	archive := zip.NewWriter(&data)
	for name, text := range files {
		header := &zip.FileHeader{Name: name, Method: zip.Deflate}
		if strings.HasSuffix(name, ".sh") {
			header.SetMode(0o755)
		} else if strings.HasSuffix(name, ".link") {
			header.SetMode(fs.ModeSymlink | 0o777)
		}
		w, err := archive.CreateHeader(header)
		if err != nil {
			t.Fatal(err)
		}
		_, _ = w.Write([]byte(text)) // to memory
	}
	_ = archive.Close()
	return data.String()
}

// register sends a form as "curl -F" does. Fields come as name, value, name, value.
func register(t *testing.T, s *harness.Server, prefix string, fields ...string) harness.Reply {
	t.Helper()
	var body strings.Builder
	form := multipart.NewWriter(&body)
	for i := 0; i < len(fields); i += 2 {
		if fields[i] == "file" {
			w, _ := form.CreateFormFile("file", "upload.zip") // to memory
			_, _ = w.Write([]byte(fields[i+1]))
		} else {
			_ = form.WriteField(fields[i], fields[i+1])
		}
	}
	_ = form.Close()
	return s.Do(t, "POST", prefix+"/v1/skills/register", body.String(), "Content-Type", form.FormDataContentType())
}

func tool(t *testing.T, s *harness.Server, name string, input J) harness.Reply {
	t.Helper()
	return s.Post(t, "/v1/mcp/sandbox/tools/"+name, input)
}

func run(t *testing.T, s *harness.Server, prefix, command string) harness.Reply {
	t.Helper()
	return s.Post(t, prefix+"/v1/bash/exec", J{"command": command})
}
