package e2b_test

import (
	"archive/tar"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func TestCodeInterpreter(t *testing.T) {
	harness.NeedPython(t, "")
	harness.Need(t, "node")
	c := start(t, harness.Options{Token: token, Config: "[runtimes.posix]\ncommand = [\"sh\", \"{file}\"]\nextension = \".sh\"\n"})
	// The interpreter's SDK needs a newer e2b than the old one.
	for _, variant := range []string{"sync", "async"} {
		t.Run(variant, func(t *testing.T) {
			t.Parallel()
			c.runPython(t, variant, "code")
		})
	}
	t.Run("js", func(t *testing.T) {
		t.Parallel()
		c.runJS(t, "code")
	})
	t.Run("charts", func(t *testing.T) {
		t.Parallel()
		c.runPython(t, "sync", "charts")
	})
}

func TestTemplates(t *testing.T) {
	mirror := harness.AptRepository(t)
	config := fmt.Sprintf("[templates.build]\nnetwork = { mode = \"public\", private = [%q] }", mirror)
	c := start(t, harness.Options{Token: token, Config: config}, "APT_ADDRESS="+mirror)
	c.ImportSystem(t, harness.Debian)
	var archive strings.Builder
	w := tar.NewWriter(&archive)
	if err := errors.Join(w.WriteHeader(&tar.Header{Name: "file", Mode: 0o644}), w.Close()); err != nil {
		t.Fatal(err)
	}
	c.Do(t, "POST", "/v1/images/import?name=imported", archive.String(), "Content-Type", "application/x-tar").OK()
	c.runArea(t, "templates")
	t.Run("interpreter", func(t *testing.T) {
		t.Parallel()
		c.runPython(t, "sync", "image_code")
	})
	t.Run("an image that inherits a template's labels is no template", func(t *testing.T) {
		var context strings.Builder
		const dockerfile = "FROM debian\nLABEL e2b.build=1 e2b.template=parent\n"
		w := tar.NewWriter(&context)
		err := w.WriteHeader(&tar.Header{Name: "Dockerfile", Mode: 0o644, Size: int64(len(dockerfile))})
		if _, failed := w.Write([]byte(dockerfile)); errors.Join(err, failed, w.Close()) != nil {
			t.Fatal(err, failed)
		}
		for name, want := range map[string]int{"parent": 200, "child": 404} {
			c.Do(t, "POST", "/v1/images/build?name="+name, context.String(), "Content-Type", "application/x-tar").OK()
			if got := c.Do(t, "GET", "/e2b/templates/"+name, nil); got.Status != want {
				t.Errorf("%s: got status %d, want %d", name, got.Status, want)
			}
		}
	})
	t.Run("an upload needs its ticket", func(t *testing.T) {
		if got := c.Do(t, "PUT", "/v1/uploads/none", "data"); got.Status != 404 {
			t.Errorf("got status %d, want 404", got.Status)
		}
	})
}
