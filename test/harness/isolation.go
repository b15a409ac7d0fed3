package harness

import (
	"cmp"
	"os"
	"os/exec"
	"sync"
	"testing"

	"github.com/sandhost/sandhost/runtimes/namespace"
)

// The isolation levels.
const (
	Namespace = "namespace"
	GVisor    = "gvisor"
	None      = "none"
)

// noNamespaces says why this machine cannot confine, or is nil.
var noNamespaces = sync.OnceValue(func() error {
	const nobody = 65534
	host, err := namespace.Open(namespace.HostOptions{ID: nobody, NoCgroup: true})
	if err != nil {
		return err
	}
	defer host.Close()
	return host.Probe()
})

// Isolation is the level of a server whose test names none:
// $SANDHOST_TEST_ISOLATION, or else "namespace" in CI and wherever it works.
func Isolation() string {
	if level := os.Getenv("SANDHOST_TEST_ISOLATION"); level != "" {
		return level
	} else if os.Getenv("CI") == "" && noNamespaces() != nil {
		return None
	}
	return Namespace
}

// confined is the level of a server whose test names "namespace": $SANDHOST_TEST_CONFINED, if that is set.
func confined() string { return cmp.Or(os.Getenv("SANDHOST_TEST_CONFINED"), Namespace) }

// Runsc makes the test depend on isolation "gvisor", and returns the pinned runsc, or else the one on PATH.
func Runsc(t testing.TB) string {
	t.Helper()
	NeedNamespaces(t)
	found, err := exec.LookPath(Tools("bin", "runsc"))
	if err != nil {
		if found, err = exec.LookPath("runsc"); err != nil {
			Missing(t, "runsc, which \"make runsc\" builds")
		}
	}
	return found
}

// NeedNamespaces makes the test depend on isolation "namespace".
func NeedNamespaces(t testing.TB) {
	t.Helper()
	if err := noNamespaces(); err != nil {
		Missing(t, "user namespaces: %v", err)
	}
}
