package harness

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"
)

// ReplicaAddresses returns a pattern such as "127.9.8.1{n}:4567": a loopback
// address for each of up to ten replicas, which no other test listens on.
func ReplicaAddresses(t testing.TB) string {
	t.Helper()
	host := fmt.Sprintf("127.%d.%d.1", 1+rand.N(250), rand.N(250))
	l, err := net.Listen("tcp", host+"0:0")
	if err != nil {
		Missing(t, "loopback addresses beside 127.0.0.1: %v", err)
	}
	defer l.Close()
	return fmt.Sprintf("%s{n}:%d", host, l.Addr().(*net.TCPAddr).Port)
}

// ReplicaAddress fills in a pattern.
func ReplicaAddress(pattern string, replica int) string {
	return strings.ReplaceAll(pattern, "{n}", strconv.Itoa(replica))
}

// ProjectVolume writes files into a folder as the kubelet does a ConfigMap's.
// Each is a symlink through "..data", which a rename points at a new folder.
func ProjectVolume(t testing.TB, dir string, files map[string]string) {
	t.Helper()
	data, version := filepath.Join(dir, "..data"), time.Now().Format("..2006_01_02_15_04_05.000000000")
	previous, _ := os.Readlink(data) // at first there is none
	for name, content := range files {
		WriteFile(t, filepath.Join(dir, version, name), content)
	}
	err := errors.Join(os.Symlink(version, data+"_tmp"), os.Rename(data+"_tmp", data))
	for name := range files {
		if failed := os.Symlink(filepath.Join("..data", name), filepath.Join(dir, name)); !errors.Is(failed, fs.ErrExist) {
			err = errors.Join(err, failed)
		}
	}
	if previous != "" {
		err = errors.Join(err, os.RemoveAll(filepath.Join(dir, previous)))
	}
	if err != nil {
		t.Fatal(err)
	}
}

// BundledAs returns the files of a bundled plugin, under another version.
func BundledAs(t testing.TB, name, version string) map[string]string {
	t.Helper()
	manifest, err := os.ReadFile(filepath.Join(BundledDir(name), "plugin.toml"))
	module, failed := os.ReadFile(filepath.Join(BundledDir(name), "plugin.wasm"))
	if err = errors.Join(err, failed); err != nil {
		t.Fatal(err)
	}
	renamed := regexp.MustCompile(`(?m)^version = .*`).ReplaceAllLiteralString(string(manifest), fmt.Sprintf("version = %q", version))
	return map[string]string{"plugin.toml": renamed, "plugin.wasm": string(module)}
}

// AwaitPlugin waits until the server has a plugin at a version.
func (s *Server) AwaitPlugin(t testing.TB, name, version string) {
	t.Helper()
	Eventually(t, "the plugin "+name+" is "+version, func() bool {
		return strings.Contains(string(s.Get(t, "/metrics").Body), fmt.Sprintf("plugin_info{plugin=%q,version=%q}", name, version))
	})
}
