package harness

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// The login of a registry that needs one.
const (
	RegistryUser     = "tester"
	RegistryPassword = "open-sesame"
	// registryHash is the password's bcrypt hash.
	registryHash = "$2b$04$abcdefghijklmnopqrstuuXcjcm5avyCiJoD2uS24xa2lb6fjMB3G"
)

// Registry is Debian's docker-registry on loopback, without TLS. It is stopped when its test ends.
type Registry struct {
	// Address is its HOST:PORT, which begins the names of its images.
	Address string
	// Dir holds its data.
	Dir string
}

var registryListening = regexp.MustCompile(`listening on (127\.0\.0\.1:\d+)`)

// StartRegistry starts an empty registry, which with login set needs [RegistryUser] and [RegistryPassword].
func StartRegistry(t testing.TB, login bool) *Registry {
	t.Helper()
	Need(t, "docker-registry")
	r := &Registry{Dir: TempDir(t)}
	config := fmt.Sprintf("version: 0.1\nlog: {accesslog: {disabled: true}}\nstorage: {filesystem: {rootdirectory: %q}}\nhttp: {addr: \"127.0.0.1:0\"}\n", r.Dir)
	if login {
		WriteFile(t, filepath.Join(r.Dir, "htpasswd"), RegistryUser+":"+registryHash+"\n")
		config += fmt.Sprintf("auth: {htpasswd: {realm: test, path: %q}}\n", filepath.Join(r.Dir, "htpasswd"))
	}
	WriteFile(t, filepath.Join(r.Dir, "config.yml"), config)
	var log lockedBuffer
	cmd := exec.Command("docker-registry", "serve", filepath.Join(r.Dir, "config.yml"))
	cmd.Stdout, cmd.Stderr = &log, &log
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	Eventually(t, "the registry listens", func() bool { return registryListening.MatchString(log.String()) })
	r.Address = registryListening.FindStringSubmatch(log.String())[1]
	return r
}

// Config is the table of sandbox.toml that lets a server pull from the registry.
func (r *Registry) Config() string { return fmt.Sprintf("[images]\nprivate = [%q]\n", r.Address) }

// PushTar pushes an image whose one layer is a tar, such as [SystemTar]'s, and returns its whole name.
func (r *Registry) PushTar(t testing.TB, image, tar string, config v1.Config) string {
	t.Helper()
	layer, err := tarball.LayerFromFile(tar, tarball.WithCompressedCaching)
	if err != nil {
		t.Fatal(err)
	}
	return r.Push(t, image, NewImage(t, config, layer))
}

// Push pushes an image or an index, and returns its whole name.
func (r *Registry) Push(t testing.TB, image string, content remote.Taggable) string {
	t.Helper()
	ref, err := name.ParseReference(r.Address + "/" + image)
	if err == nil {
		err = remote.Push(ref, content, remote.WithAuth(&authn.Basic{Username: RegistryUser, Password: RegistryPassword}))
	}
	if err != nil {
		t.Fatal(err)
	}
	return r.Address + "/" + image
}

// NewImage returns an image for this machine.
func NewImage(t testing.TB, config v1.Config, layers ...v1.Layer) v1.Image {
	t.Helper()
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: runtime.GOARCH, Config: config, RootFS: v1.RootFS{Type: "layers"}})
	if err == nil {
		image, err = mutate.AppendLayers(image, layers...)
	}
	if err != nil {
		t.Fatal(err)
	}
	return image
}
