package cmdtest

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/wasicmd"
)

var quickJS = sync.OnceValue(func() *wasicmd.Module {
	dir, _ := os.Getwd() // a test runs in its package's folder
	tools := filepath.Join(dir[:max(strings.LastIndex(dir, "/runtimes/"), 0)], ".tools")
	return &wasicmd.Module{Name: "QuickJS", Path: tools + "/wasi/qjs-wasi-reactor/qjs-wasi-reactor.wasm", CacheDir: tools + "/cache/sandhost/modules"}
})

// QuickJS returns the copy that "make test-tools" installs. It is compiled once for all tests.
func QuickJS(t testing.TB) *wasicmd.Module {
	t.Helper()
	if _, err := os.Stat(quickJS().Path); err != nil {
		Missing(t, "QuickJS")
	}
	must(t, quickJS().Load(t.Context()))
	return quickJS()
}
