package harness

import (
	"os"
	"sync"
	"testing"

	"github.com/sandhost/sandhost/runtimes/namespace"
)

// The isolation levels.
const (
	Namespace = "namespace"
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

// NeedNamespaces makes the test depend on isolation "namespace".
func NeedNamespaces(t testing.TB) {
	t.Helper()
	if err := noNamespaces(); err != nil {
		Missing(t, "user namespaces: %v", err)
	}
}
