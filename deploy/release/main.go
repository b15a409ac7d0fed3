// Command release builds the archives of "make dist" and their checksums. Run it
// from the repository's root. One source tree and one Go version give the same
// bytes on every machine.
package main

import (
	"bytes"
	"crypto/sha256"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/sandhost/sandhost"
	"github.com/sandhost/sandhost/web"
)

const server = "./cmd/sandhost"

// runsc is the package of gVisor's runtime, which the module in runscModule pins.
const runsc, runscModule = "gvisor.dev/gvisor/runsc", "tools/runsc"

// linuxFiles are in the archives for Linux alone.
var linuxFiles = []struct{ name, source string }{
	{"sandhost.service", "deploy/systemd/sandhost.service"},
	{"apparmor/usr.local.bin.sandhost", "deploy/apparmor/usr.local.bin.sandhost"},
}

func main() {
	log.SetFlags(0)
	out := flag.String("out", "dist", "write into `DIR`")
	platforms := flag.String("platforms", "linux/amd64 linux/arm64 darwin/amd64 darwin/arm64", "build for each `OS/ARCH` in this list")
	unpacked := flag.Bool("unpacked", false, "write the files for this machine, and no archive")
	flag.Parse()
	err := checkXterm()
	if err == nil {
		err = os.MkdirAll(*out, 0o755)
	}
	if err == nil && *unpacked {
		err = writeUnpacked(*out)
	} else if err == nil {
		err = writeArchives(*out, strings.Fields(*platforms))
	}
	if err != nil {
		log.Fatalln("release:", err)
	}
}

// checkXterm refuses a binary whose terminal would depend on a CDN.
func checkXterm() error {
	for _, pin := range web.Pins() {
		name := filepath.Join("web/static/xterm", path.Base(pin.File))
		if data, err := os.ReadFile(name); err != nil || web.Integrity(data) != pin.Integrity {
			return fmt.Errorf(`%s is missing, or is not that of %s %s; install npm and run "make xterm"`, name, pin.Package, pin.Version)
		}
	}
	return nil
}

func writeUnpacked(dir string) error {
	files, err := assemble(runtime.GOOS + "/" + runtime.GOARCH)
	for _, f := range files {
		if err := os.WriteFile(filepath.Join(dir, f.name), f.data, f.mode); err != nil {
			return err
		}
	}
	return err
}

func writeArchives(dir string, platforms []string) error {
	var sums bytes.Buffer
	for _, platform := range platforms {
		name := "sandhost-" + sandhost.Version + "-" + strings.ReplaceAll(platform, "/", "-")
		log.Println("building", name)
		files, err := assemble(platform)
		if err != nil {
			return err
		}
		if strings.HasPrefix(platform, "linux/") {
			for _, extra := range linuxFiles {
				data, err := os.ReadFile(extra.source)
				if err != nil {
					return err
				}
				files = append(files, file{extra.name, 0o644, data})
			}
		}
		archive, err := pack(name, files)
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(dir, name+".tar.gz"), archive, 0o644); err != nil {
			return err
		}
		fmt.Fprintf(&sums, "%x  %s.tar.gz\n", sha256.Sum256(archive), name)
	}
	return os.WriteFile(filepath.Join(dir, "SHA256SUMS"), sums.Bytes(), 0o644)
}

// assemble returns the binaries for a platform, with the licences that must go with them.
func assemble(platform string) ([]file, error) {
	licence, err := os.ReadFile("LICENSE")
	if err != nil {
		return nil, err
	}
	notices, err := collectNotices(platform)
	if err != nil {
		return nil, err
	}
	binary, err := build(platform, ".", server)
	files := []file{{"sandhost", 0o755, binary}, {"LICENSE", 0o644, licence}, {"NOTICES.txt", 0o644, notices}}
	if err == nil && hasRunsc(platform) {
		binary, err = build(platform, runscModule, runsc)
		files = append(files, file{"runsc", 0o755, binary})
	}
	return files, err
}

func hasRunsc(platform string) bool { return strings.HasPrefix(platform, "linux/") }

// build returns the binary of a package, built in a module's folder.
func build(platform, module, pkg string) ([]byte, error) {
	scratch, err := os.MkdirTemp("", "sandhost-release")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	built := filepath.Join(scratch, "binary")
	// The build id stays: it is a hash of the content, and macOS wants the UUID that is made from it.
	if _, err := runGo(platform, "build", "-C", module, "-trimpath", "-buildvcs=false", "-tags=yq_nolua,yq_nohcl", "-ldflags=-s -w", "-o", built, pkg); err != nil {
		return nil, err
	}
	return os.ReadFile(built)
}

// runGo runs the go command for a platform, without the caller's settings that would change the result.
func runGo(platform string, args ...string) ([]byte, error) {
	system, arch, _ := strings.Cut(platform, "/")
	cmd := exec.Command("go", args...)
	cmd.Env = append(os.Environ(), "GOOS="+system, "GOARCH="+arch, "CGO_ENABLED=0", "GOFLAGS=-mod=readonly", "GOWORK=off", "GOAMD64=v1", "GOARM64=v8.0", "GOEXPERIMENT=")
	cmd.Stderr = os.Stderr
	output, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("go %s for %s: %w", args[0], platform, err)
	}
	return output, nil
}
