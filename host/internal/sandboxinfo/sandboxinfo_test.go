package sandboxinfo

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/runtimes/catalog"
)

// local is a sandbox without isolation, whose processes get the extra variables.
func local(t *testing.T, needs string, env ...string) Source {
	t.Helper()
	if _, err := exec.LookPath(needs); err != nil {
		if os.Getenv("CI") != "" {
			t.Fatal(err)
		}
		t.Skip(err)
	}
	workspace := t.TempDir()
	return Source{
		Catalog: catalog.New(catalog.Options{Env: os.Environ()}),
		Home:    "/home/agent", Workspace: workspace, User: "agent", Version: "1.2.3", Level: runtimes.Level{Name: "none"},
		Run: func(ctx context.Context, argv []string) ([]byte, error) {
			cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
			cmd.Dir, cmd.Env = workspace, append(os.Environ(), env...)
			return cmd.Output()
		},
	}
}

func write(t *testing.T, dir, name, content string) {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644)); err != nil {
		t.Fatal(err)
	}
}

func wantParts(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("missing %q in:\n%s", part, text)
		}
	}
}

func TestContextReportsWhatTheSandboxSees(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = listener.Close() }()
	port := strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)

	got := local(t, "python3", "TZ=Asia/Tokyo").Context(t.Context())
	if sys := got.Detail.System; !slices.Contains(sys.OccupiedPorts, port) || sys.OSVersion == "" {
		t.Errorf("want port %s and an OS version in %+v", port, sys)
	}
	wantParts(t, got.Data, "Sandhost 1.2.3", "Time zone: Asia/Tokyo", "Python: 3.", "Tools (text): grep")
}

func TestNoArrayIsNullWhenNothingIsFound(t *testing.T) {
	for _, isolation := range []string{"none", "virtual"} {
		s := Source{
			Catalog: catalog.New(catalog.Options{Env: []string{"PATH=" + t.TempDir()}}),
			Level:   runtimes.Level{Name: isolation, Emulated: isolation == "virtual"},
			Run:     func(context.Context, []string) ([]byte, error) { return nil, errors.New("stopped") },
		}
		data, err := json.Marshal(s.Context(t.Context()))
		if err != nil || strings.Contains(string(data), "null") {
			t.Errorf("%s: %s, %v", isolation, data, err)
		}
		wantParts(t, string(data), `"utils":[]`, `"occupied_ports":[]`)
		if _, err := s.PythonPackages(t.Context()); err == nil {
			t.Errorf("%s: listed packages without a Python", isolation)
		}
	}
}

func TestPortsAreSortedAndUnique(t *testing.T) {
	got := parseSystem("port=0x1F90\nport=0x0016\nport=8080\nport=*\nport=70000\n").OccupiedPorts
	if want := []string{"22", "8080"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestPythonPackagesSurviveDamageAndShadowing(t *testing.T) {
	site := t.TempDir()
	write(t, site, "demo-1.5.dist-info/METADATA", "Metadata-Version: 2.1\nName: demo\nVersion: 1.5\n")
	write(t, site, "damaged-1.dist-info/RECORD", "")
	s := local(t, "python3", "PYTHONPATH="+site)
	write(t, s.Workspace, "json.py", "raise SystemExit(1)")
	got, err := s.PythonPackages(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	wantParts(t, got, "Python 3.", "\n  - demo==1.5\n")
}

func TestNodePackagesCoverGlobalAndWorkspace(t *testing.T) {
	prefix := t.TempDir()
	write(t, prefix, "lib/node_modules/tool/package.json", `{"version":"2.0.0"}`)
	s := local(t, "node", "NPM_CONFIG_PREFIX="+prefix)
	write(t, s.Workspace, "package.json", `{"type":"module"}`)
	write(t, s.Workspace, "node_modules/@scope/lib/package.json", `{"version":"1.0.0"}`)
	write(t, s.Workspace, "node_modules/damaged/package.json", `{`)
	got, err := s.NodePackages(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	wantParts(t, got, "\n  - tool@2.0.0\n", "Workspace packages (1):\n  - @scope/lib@1.0.0\n")
}

func TestLongListIsCut(t *testing.T) {
	var packages []installed
	for i := range maxPackages + 3 {
		packages = append(packages, installed{Name: strconv.Itoa(i)})
	}
	wantParts(t, section("All", "@", packages), "  and 3 more\n")
}
