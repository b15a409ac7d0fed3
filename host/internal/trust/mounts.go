package trust

import (
	"context"
	"crypto/x509"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/sandhost/sandhost/runtimes"
)

// These files are mounted in an image, so that no snapshot has them. Its own bundle
// is left alone: update-ca-certificates could not replace a file that is mounted over.
const (
	// OpenSSL finds a certificate in a folder by the hash of its subject ("openssl x509 -hash"), which is the same for every authority.
	authorityFile = "/etc/ssl/certs/253bda00.0"
	aptFile       = "/etc/apt/apt.conf.d/00sandhost-ca"
	sudoFile      = "/etc/sudoers.d/00sandhost-ca"
	updateHook    = "/etc/ca-certificates/update.d/sandhost"
)

// MountPoints are where a [Store] may have mounted files.
var MountPoints = []string{authorityFile, aptFile, sudoFile, updateHook}

// mountWait bounds the wait for the mounts to appear. A paused sandbox gets them when it resumes.
const mountWait = 5 * time.Second

// WithMounts adds the store's mounts to those of a [runtimes.BootSpec]. It has none before [Store.Install].
func (s *Store) WithMounts(others func(fresh bool) []runtimes.Mount) func(bool) []runtimes.Mount {
	return func(fresh bool) []runtimes.Mount {
		if own := s.mounts.Load(); own != nil {
			return slices.Concat(others(fresh), *own)
		}
		return others(fresh)
	}
}

// mount serves the clients that do not get the variables, or follow none.
func (s *Store) mount(authority *x509.Certificate, bundle string, text []byte) {
	var mounts []runtimes.Mount
	if s.OwnSystem { // sudo and ca-certificates may be installed later
		kept := strings.Join(variables, " ") + " " + javaVariable + " " + wgetVariable
		mounts = append(mounts,
			runtimes.Mount{Path: authorityFile, Text: string(encodeBundle([][]byte{authority.Raw}))},
			runtimes.Mount{Path: sudoFile, Text: `Defaults env_keep += "` + kept + "\"\n"},
			// A hook reads a line "+FILE" for each certificate that was added.
			runtimes.Mount{Path: updateHook, Text: "#!/bin/sh\nsed -n 's/^+//p' | while read -r added; do cat \"$added\"; echo; done >>" + bundle + "\n"},
		)
		if s.exists(path.Dir(aptFile)) {
			mounts = append(mounts, runtimes.Mount{Path: aptFile, Text: `Acquire::https::CAInfo "` + bundle + "\";\n"})
		}
	} else if i := slices.IndexFunc(systemBundles, s.exists); i >= 0 { // the host's system is read-only anyway
		mounts = append(mounts, runtimes.Mount{Path: systemBundles[i], Text: string(text)})
	}
	s.mounts.Store(&mounts)
	// A driver updates its mounts before it starts a process, so start one. Open shells need them now,
	// and a build must see the mount points before its step runs, to leave them out of the layer.
	done := make(chan struct{})
	go func() {
		defer close(done)
		_, _ = s.Sandbox.Run(context.Background(), []string{"/bin/sh", "-c", ":"}, "") // otherwise the next process brings them
	}()
	select {
	case <-done:
	case <-time.After(mountWait):
	}
}
