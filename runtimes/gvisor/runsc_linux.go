package gvisor

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/runtimes/gvisor/internal/pid1"
	"github.com/sandhost/sandhost/runtimes/namespace"
)

// The paths that runsc sees.
const (
	runscPath  = "/bin/runsc"
	bundlePath = "/bundle"
	// initPath is gVisor's path of the init.
	initPath = "/" + pid1.Name
)

// container is the one container of each cell.
const container = "sandbox"

const runscAdvice = "take runsc from Sandhost's archive for Linux, or build it with \"make runsc\"; put it on PATH, or name it as sandbox.runsc in sandbox.toml"

// findRunsc returns the program that a setting names, or else the one on PATH, or else the one beside this program.
func findRunsc(setting string) (string, error) {
	if setting != "" {
		found, err := exec.LookPath(setting)
		if err != nil {
			return "", fmt.Errorf("sandbox.runsc cannot be run: %w", err)
		}
		return filepath.Abs(found)
	}
	found, err := exec.LookPath("runsc")
	if self, unknown := os.Executable(); err != nil && unknown == nil {
		found, err = exec.LookPath(filepath.Join(filepath.Dir(self), "runsc"))
	}
	if err != nil {
		return "", errors.New("runsc is neither on PATH nor beside this program")
	}
	return filepath.EvalSymlinks(found)
}

// runsc returns the arguments of one of its commands on the container.
func runsc(command ...string) []string {
	return slices.Concat([]string{
		runscPath, "--root=/state", "--panic-log=" + namespace.CellLog,
		"--ignore-cgroups", "--host-settings=ignore", // the cell has the limits
		"--network=sandbox", "--allow-suid",
		"--net-raw", // or a program with that file capability, such as ping, could not even start
		// Without this, each lookup of a path would be a round trip to another process.
		"--directfs",
		// Writes go straight to the store, and the host may change or mount files at any time.
		"--overlay2=none", "--file-access=shared",
		// The spec has nothing of the sandbox in it, but a newer server may word it otherwise.
		"--restore-spec-validation=ignore",
	}, command, []string{container})
}

// rootCapabilities, together with the last four of [initCapabilities], are those of root in an image.
var rootCapabilities = []string{
	"CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_FSETID", "CAP_NET_BIND_SERVICE", "CAP_NET_RAW", "CAP_SYS_CHROOT", "CAP_AUDIT_WRITE", "CAP_SETFCAP",
}

// initCapabilities are gVisor's, and none of the host. The init keeps them from its children.
var initCapabilities = []string{"CAP_SYS_ADMIN", "CAP_SYS_RESOURCE", "CAP_SYS_PTRACE", "CAP_KILL", "CAP_SETUID", "CAP_SETGID", "CAP_SETPCAP"}

// ociSpec returns the container's config.json.
func ociSpec(image bool) string {
	type object = map[string]any
	capabilities := slices.Concat(rootCapabilities, initCapabilities)
	linux := object{}
	namespaces := []object{{"type": "network", "path": "/proc/self/ns/net"}}
	if !image {
		// gVisor's root is then no user of the host, and can own no file there.
		own := []object{{"containerID": namespace.UserID, "hostID": namespace.UserID, "size": 1}}
		linux["uidMappings"], linux["gidMappings"], namespaces = own, own, append(namespaces, object{"type": "user"})
	}
	linux["namespaces"] = namespaces
	text, _ := json.Marshal(object{ // it has only text and numbers
		"ociVersion": "1.0.0", "root": object{"path": namespace.GuestRoot}, "linux": linux,
		"process": object{
			"args": []string{initPath}, "cwd": "/", "env": []string{"GOMAXPROCS=2", "HOME=/"}, "user": object{"uid": 0, "gid": 0}, "noNewPrivileges": !image,
			"capabilities": object{"bounding": capabilities, "effective": capabilities, "permitted": capabilities, "inheritable": []string{}},
		},
	})
	return string(text)
}

// cellMounts returns what runsc sees.
func cellMounts(runscFile, initFile string, libraries []string, image bool) []runtimes.Mount {
	mounts := []runtimes.Mount{
		{Path: runscPath, Source: runscFile}, {Path: bundlePath + "/config.json", Text: ociSpec(image)}, {Path: "/tmp"},
		{Path: namespace.GuestRoot + initPath, Source: initFile},
	}
	for _, folder := range []string{"/proc", "/sys", "/dev", "/tmp", "/cgroup"} {
		mounts = append(mounts, runtimes.Mount{Path: namespace.GuestRoot + folder})
	}
	for _, folder := range libraries {
		mounts = append(mounts, runtimes.Mount{Path: folder, Source: folder}, runtimes.Mount{Path: namespace.GuestRoot + folder, Source: folder})
	}
	return mounts
}
