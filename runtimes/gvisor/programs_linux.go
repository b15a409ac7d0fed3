package gvisor

import (
	"crypto/sha256"
	"debug/buildinfo"
	"debug/elf"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/runtimes/gvisor/internal/guest"
)

const selfPath = "/proc/self/exe"

// program is an executable file.
type program struct {
	path string
	// id differs between any two builds.
	id string
	// dynamic says that it needs the host's libraries.
	dynamic bool
}

// examine identifies a program by Go's build id, or else by its content.
func examine(path string) (program, error) {
	f, err := os.Open(path)
	if err != nil {
		return program{}, err
	}
	defer f.Close()
	binary, err := elf.NewFile(f)
	if err != nil {
		return program{}, fmt.Errorf("%s is not a compiled program for Linux: %w", path, err)
	}
	// A note has 16 bytes before its text, and a build id is four hashes.
	const shortestNote = 16 + 4*20
	content := io.Reader(f)
	if note := binary.Section(".note.go.buildid"); note != nil && note.Size >= shortestNote {
		content = note.Open()
	}
	hash := sha256.New()
	if _, err := io.Copy(hash, content); err != nil {
		return program{}, err
	}
	dynamic := slices.ContainsFunc(binary.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP })
	return program{path: path, id: hex.EncodeToString(hash.Sum(nil)[:16]), dynamic: dynamic}, nil
}

// examineRunsc identifies runsc by its version where it has one, as all builds of a version read each other's checkpoints.
func examineRunsc(path string) (program, error) {
	runsc, err := examine(path)
	if info, unknown := buildinfo.ReadFile(path); unknown == nil && info.Main.Sum != "" {
		runsc.id = info.Main.Path + "@" + info.Main.Version
	}
	return runsc, err
}

// libraryFolders lists where a dynamic program's loader and libraries are.
func libraryFolders() []string {
	return slices.DeleteFunc([]string{"/lib", "/lib64", "/usr/lib", "/usr/lib64", "/nix/store"}, func(folder string) bool {
		_, err := os.Stat(folder)
		return err != nil
	})
}

// ownLibraries returns the libraries that this program has loaded, and so an init too.
func ownLibraries() map[string]guest.Stamp {
	libraries := map[string]guest.Stamp{}
	maps, _ := os.ReadFile("/proc/self/maps") // without /proc no sandbox starts
	for line := range strings.Lines(string(maps)) {
		if start := strings.IndexByte(line, '/'); start >= 0 && strings.Contains(line, ".so") {
			name := strings.TrimSpace(line[start:])
			libraries[name] = stampOf(os.Stat(name))
		}
	}
	return libraries
}

// stampOf returns the zero stamp for a file that is missing.
func stampOf(info os.FileInfo, err error) guest.Stamp {
	if err != nil {
		return guest.Stamp{}
	}
	return guest.Stamp{Size: info.Size(), Modified: info.ModTime().UnixNano()}
}
