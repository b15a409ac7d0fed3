package namespace

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/runtimes/namespace/internal/tproxy"
)

func (s *Sandbox) isEditable(m runtimes.Mount) bool {
	return s.opts.Image != nil && m.Text != "" && slices.Contains(serverFiles, m.Path)
}

// systemMounts returns what the sandbox sees from the start.
func systemMounts(opts runtimes.BootSpec, isCell bool) []runtimes.Mount {
	mounts := append(networkMounts(opts, isCell), runtimes.Mount{Path: processors, Source: processors})
	if opts.Shared != "" {
		mounts = append(mounts, runtimes.Mount{Path: opts.Workspace, Source: opts.Shared, Writable: true})
	}
	if opts.Image != nil {
		return mounts
	}
	for _, folder := range runtimes.SystemFolders {
		if target, err := os.Readlink(folder); err == nil {
			mounts = append(mounts, runtimes.Mount{Path: folder, Link: target})
		} else {
			mounts = append(mounts, runtimes.Mount{Path: folder, Source: folder})
		}
	}
	return append(slices.Concat(mounts, loginMounts(), sudoMounts()),
		runtimes.Mount{Path: "/etc/group", Text: fmt.Sprintf("root:x:0:\nuser:x:%d:\nnogroup:x:65534:\n", userID)},
		runtimes.Mount{Path: "/etc/passwd", Text: fmt.Sprintf(
			"root:x:0:0::/root:/bin/sh\nuser:x:%d:%[1]d::%s:/bin/bash\nnobody:x:65534:65534::/nonexistent:/usr/sbin/nologin\n", userID, opts.Home)},
	)
}

// hostLookups matches the line of nsswitch.conf that says how names of hosts are resolved.
var hostLookups = regexp.MustCompile(`(?m)^[ \t]*hosts:[ \t]*(.*)$`)

// networkMounts returns the [serverFiles], and what else it takes to resolve names.
func networkMounts(opts runtimes.BootSpec, isCell bool) (mounts []runtimes.Mount) {
	hosts, resolver := "127.0.0.1 localhost\n::1 localhost ip6-localhost ip6-loopback\n", runtimes.Mount{Path: "/etc/resolv.conf", Text: runtimes.ResolvConf}
	if isCell {
		resolver.Text = strings.Replace(resolver.Text, runtimes.Resolver.Addr().String(), tproxy.GuestResolver.Addr().String(), 1)
	}
	if opts.Port == 0 {
		if own, err := os.ReadFile("/etc/hosts"); err == nil {
			hosts = string(own) + "\n"
		}
		if target, err := filepath.EvalSymlinks(resolver.Path); err == nil && opts.Image == nil {
			resolver = runtimes.Mount{Path: target, Source: target}
		} else {
			own, _ := os.ReadFile(resolver.Path) // without one, programs ask loopback
			resolver.Text = string(own) + "\n"
		}
	} else if opts.Image == nil {
		// The host's other services, such as systemd-resolved and mDNS, are out of reach.
		services, _ := os.ReadFile("/etc/nsswitch.conf") // without it, DNS is asked
		if line := hostLookups.FindSubmatch(services); line != nil && string(line[1]) != "files dns" {
			mounts = append(mounts, runtimes.Mount{Path: "/etc/nsswitch.conf", Text: hostLookups.ReplaceAllString(string(services), "hosts: files dns")})
		}
	}
	return append(mounts, resolver,
		runtimes.Mount{Path: "/etc/hostname", Text: opts.Hostname + "\n"},
		runtimes.Mount{Path: "/etc/hosts", Text: hosts + "127.0.0.1 " + opts.Hostname + "\n"})
}

// noSudo takes the place of sudo in a sandbox that has no image.
const noSudo = `#!/bin/sh
echo 'sudo: this sandbox has no image, so it has no root and its system is read-only.
For sudo and apt, create one from an image: POST /v1/sandboxes {"image": "NAME"}, or set image in a template of sandbox.toml.
pip, npm and folders such as /app work here without sudo.' >&2
exit 1
`

// sudoMounts covers the host's sudo with [noSudo], or adds that to a folder on the usual PATH.
func sudoMounts() (mounts []runtimes.Mount) {
	folders := []string{"/usr/local/bin", "/usr/bin", "/bin"}
	for _, folder := range folders {
		if program, err := filepath.EvalSymlinks(folder + "/sudo"); err == nil {
			mounts = append(mounts, runtimes.Mount{Path: program, Text: noSudo})
		}
	}
	for _, folder := range folders {
		if folder, err := filepath.EvalSymlinks(folder); err == nil && mounts == nil {
			mounts = append(mounts, runtimes.Mount{Path: folder + "/sudo", Text: noSudo})
		}
	}
	return mounts
}
