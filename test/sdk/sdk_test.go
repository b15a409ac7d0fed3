// Package sdk tests the built server with the unmodified agent-sandbox SDK.
package sdk

import (
	"encoding/xml"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

const token = "token-of-the-sdk-tests"

// python prepares a run of the Python that has the SDK and pytest.
func python(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	if _, err := os.Stat(harness.Tools("venv", "installed")); err != nil {
		harness.Missing(t, `.tools/venv, which "make test" sets up where Python 3.10 or later is installed`)
	}
	cmd := exec.CommandContext(t.Context(), harness.Tools("venv", "bin", "python"), args...)
	cmd.Env = append(os.Environ(), "PYTHONPATH=", "NO_PROXY=127.0.0.1", "no_proxy=127.0.0.1")
	return cmd
}

// report is the part of pytest's JUnit file that says how each test ended.
type report struct {
	Cases []struct {
		Module   string   `xml:"classname,attr"`
		Name     string   `xml:"name,attr"`
		Failures []string `xml:"failure"`
		Errors   []string `xml:"error"`
		Skipped  *struct {
			Reason string `xml:"message,attr"`
		} `xml:"skipped"`
	} `xml:"testsuite>testcase"`
}

// TestSDK runs the pytest tests beside this file, and reports each as a subtest,
// so that their skips are listed with the others, and fail in CI. To run some of
// them, set PYTEST_ADDOPTS="-k shell".
func TestSDK(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "report.xml")
	pytest := python(t, "-m", "pytest", "--quiet", "--junitxml", file)
	server := harness.Start(t, harness.Options{Token: token, Browser: true})
	pytest.Env = append(pytest.Env, "SANDHOST_TEST_URL="+server.URL, "SANDHOST_TEST_TOKEN="+token, "SANDHOST_TEST_WORKSPACE="+server.Workspace)
	output, runErr := pytest.CombinedOutput()

	var results report
	data, err := os.ReadFile(file)
	if err == nil {
		err = xml.Unmarshal(data, &results)
	}
	if err != nil || len(results.Cases) == 0 {
		t.Fatalf("pytest (%v) reported no test (%v):\n%s", runErr, err, output)
	}
	for _, c := range results.Cases {
		t.Run(c.Module+"/"+c.Name, func(t *testing.T) {
			for _, problem := range append(c.Failures, c.Errors...) {
				t.Error(problem)
			}
			if c.Skipped != nil {
				harness.Missing(t, "%s", c.Skipped.Reason)
			}
		})
	}
	if runErr != nil && !t.Failed() {
		t.Errorf("pytest: %v\n%s", runErr, output)
	}
}
