package abi_test

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

// confinedRelay starts a server with named sandboxes, and the frozen module under a manifest that may use them.
func confinedRelay(t *testing.T, wire bool, config ...string) relay {
	return confinedRelayAt(t, harness.Namespace, wire, config...)
}

// confinedRelayAt is [confinedRelay] at an isolation level.
func confinedRelayAt(t *testing.T, isolation string, wire bool, config ...string) relay {
	dir := t.TempDir()
	for from, name := range map[string]string{frozen + "/plugin.wasm": "plugin.wasm", "testdata/confined.toml": "plugin.toml"} {
		harness.CopyFile(t, from, filepath.Join(dir, name))
	}
	entry := fmt.Sprintf("[plugins.confined]\npath = %q\nconfig.wire = %t\n", dir, wire) + strings.Join(config, "\n")
	return relay{harness.Start(t, harness.Options{Config: entry, Isolation: isolation}), wire}
}

func archiveOf(members ...tar.Header) []byte {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, member := range members {
		_ = w.WriteHeader(&member) // a buffer cannot fail
		_, _ = w.Write([]byte("hello")[:member.Size])
	}
	_ = w.Close()
	return archive.Bytes()
}

func postArchive(t *testing.T, r relay, calls string) response {
	return r.send(t, "/v1/confined?calls="+url.QueryEscape(calls), "", archiveOf(tar.Header{Name: "folder/"}, tar.Header{Name: "folder/file", Size: 5, Mode: 0o777}))
}

func (r relay) send(t *testing.T, path, token string, body []byte) response {
	request, _ := http.NewRequestWithContext(t.Context(), "POST", r.URL+path, bytes.NewReader(body))
	request.Header.Set("Authorization", "Bearer "+token)
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer reply.Body.Close()
	data, _ := io.ReadAll(reply.Body) // what is cut short fails its comparison
	return response{Status: reply.StatusCode, Body: string(data), JSON: decode(data)}
}

// expect performs one line of a script.
func (r relay) expect(t *testing.T, prefix, token string, body []byte, line string) {
	t.Helper()
	steps := []step{parseStep(t, line, line)}
	calls, _ := json.Marshal(steps)
	got := r.send(t, prefix+"/v1/confined?calls="+url.QueryEscape(string(calls)), token, body)
	r.compare(t, steps, got.JSON, got)
}

func TestSandboxOperationsAreGuarded(t *testing.T) {
	r := confinedRelay(t, false)
	token, _ := at(r.send(t, "/v1/sandboxes", "", []byte(`{"name":"mine"}`)).JSON, "data.token").(string)
	r.expect(t, "", "", nil, `sandbox.create {"name":"other"} -> {}`)

	t.Run("a sandbox's token reaches only that sandbox", func(t *testing.T) {
		for _, line := range []string{
			`sandbox.get {"sandbox":"mine"} -> {"name":"mine"}`, `sandbox.enter {"sandbox":"mine"} -> {}`, `sandbox.list {} -> {"sandboxes":[{"name":"mine"}]}`,
			`sandbox.get {"sandbox":"other"} -> denied`, `sandbox.get {"sandbox":"absent"} -> denied`, `sandbox.enter {"sandbox":"other"} -> denied`,
			`sandbox.enter {"sandbox":"default"} -> denied`, `sandbox.enter {} -> denied`, `sandbox.create {} -> denied`, `sandbox.update {"sandbox":"mine"} -> denied`,
			`sandbox.stop {"sandbox":"mine"} -> denied`, `sandbox.delete {"sandbox":"mine"} -> denied`, `snapshot.create {"sandbox":"mine"} -> denied`,
			`snapshot.get {"snapshot":"mine"} -> denied`, `snapshot.list {} -> denied`, `snapshot.delete {"snapshot":"s"} -> denied`,
		} {
			r.expect(t, "/sandboxes/mine", token, nil, line)
		}
	})
	t.Run("an archive is held to the grants", func(t *testing.T) {
		whole := archiveOf(tar.Header{Name: "f", Size: 5, Mode: 0o644})
		r.expect(t, "", "", archiveOf(tar.Header{Name: "../tmp/f", Size: 5}), `fs.unpack {} -> denied "~grants.write"`)
		r.expect(t, "", "", archiveOf(tar.Header{Name: "l", Typeflag: tar.TypeSymlink, Linkname: "/"}), `fs.unpack {} -> invalid "~neither"`)
		r.expect(t, "", "", whole[:514], `fs.unpack {} -> invalid "~not a whole tar"`)
		r.expect(t, "", "", nil, `fs.list {} -> {"entries":[]}`)
	})
	t.Run("the host's errors take the manifest's shape", func(t *testing.T) {
		if got := r.send(t, "/api/v1/confined", "", nil); differs(got.JSON, decode([]byte(`{"status":422,"code":"unprocessable_entity","why":"~calls"}`))) {
			t.Errorf("got %d %s", got.Status, got.Body)
		}
	})
	t.Run("the grant can be narrowed", func(t *testing.T) {
		r := confinedRelay(t, false, `grants.sandboxes = ["read"]`)
		r.expect(t, "", "", nil, `sandbox.list {} -> {"sandboxes":[]}`)
		r.expect(t, "", "", nil, `sandbox.create {} -> denied "~grants.sandboxes"`)
		r.expect(t, "", "", nil, `sandbox.enter {"sandbox":"default"} -> denied "~grants.sandboxes"`)
	})
}
