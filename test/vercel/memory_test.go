package vercel_test

import (
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func TestStopAndResumeKeepMemoryWithGVisor(t *testing.T) {
	env, modules := start(t, harness.GVisor)
	output := env.run(t, project(t, modules, "@vercel/sandbox"), "node", "--import", "./test/vercel/loopback.mjs", "--test-reporter=tap", "test/vercel/memory.test.mjs")
	harness.Contains(t, output, "# pass 1", "# fail 0")
}
