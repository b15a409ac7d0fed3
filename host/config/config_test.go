package config

import (
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"
)

func load(t *testing.T, text string, flags Flags, env ...string) (*Config, error) {
	t.Helper()
	flags.File = filepath.Join(t.TempDir(), DefaultFile)
	if err := os.WriteFile(flags.File, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	return Load(flags, append([]string{"HOME=/home/u"}, env...))
}

func TestFlagsBeatTheEnvironmentWhichBeatsTheFile(t *testing.T) {
	const file = "[server]\nlisten = \"[::1]:1\"\n[sandbox]\nworkspace = \"~/file\"\npython_version = \"3.10\"\n[auth]\ntoken = \"file\""
	env := []string{"SANDBOX_SRV_PORT=2", "WORKSPACE=/env", "PYTHON_VERSION=3.12", "AUTH_TOKEN=env\n"}
	for want, c := range map[string]struct {
		flags Flags
		env   []string
	}{
		"[::1]:1 /home/u/file 3.10 file": {},
		"[::1]:2 /env 3.12 env":          {env: env},
		"localhost:3 /flag 3.12 env":     {Flags{Listen: "localhost:3", Workspace: "/flag"}, env},
	} {
		cfg, err := load(t, file, c.flags, c.env...)
		if err != nil {
			t.Fatal(err)
		}
		if got := strings.Join([]string{cfg.Server.Listen, cfg.Sandbox.Workspace, cfg.Sandbox.PythonVersion, cfg.Auth.Token}, " "); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestErrorsHaveTheirLine(t *testing.T) {
	for text, want := range map[string]string{
		"# note\n\n[server]\nlsiten = \"x\"":              ":4: server.lsiten: unknown key; the keys here are audit_log, cache_dir, data_dir,",
		"\ufeff# note\r\n[srever]\r\nlisten = \"x\"":      ":2: srever: unknown key",
		"[plugins.a.limits]\n\nmemroy = 1":                ":3: plugins.a.limits.memroy: unknown key",
		"[server]\nlisten = 8080":                         ":2: server.listen: ",
		"[server]\nlisten = \"8080\"":                     ":2: server.listen: \"8080\" is not HOST:PORT",
		"[server]\nlisten = nowhere":                      ":2: ",
		"[limits]\noutput_disk = \"1,5 GB\"":              ":2: limits.output_disk: \"1,5 GB\" is not a size",
		"[limits]\n\nkill_grace = \"soon\"":               ":3: limits.kill_grace: \"soon\" is not a duration",
		"[limits]\nprocesses = 0":                         ":2: limits.processes: must be between",
		"[sandbox]\nisolation = \"docker\"":               ":2: sandbox.isolation: ",
		"\n[runtimes.perl]\nextension = \".pl\"":          ":2: runtimes.perl.command: is required",
		"[plugins.a]\nsha256 = \"abc\"":                   ":2: plugins.a.sha256",
		"[auth]\nallowed_origins = [\"app.example.com\"]": ":2: auth.allowed_origins",
		"\xff\xfe[\x00":                                   "UTF-16",
	} {
		if _, err := load(t, text, Flags{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q\n got %v\nwant %s", text, err, want)
		}
	}
}

func TestEnvironmentThatWouldMisleadIsRefused(t *testing.T) {
	for _, entry := range []string{"SANDBOX_SRV_PORT=http", "JWT_PUBLIC_KEY=abc", "AUTH_TOKEN= "} {
		name, _, _ := strings.Cut(entry, "=")
		if _, err := load(t, "", Flags{}, entry); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("%s: %v", entry, err)
		}
	}
}

func TestUnits(t *testing.T) {
	for value, want := range map[any]time.Duration{
		int64(2): 2 * time.Second, 0.5: 500 * time.Millisecond, "90": 90 * time.Second, "250ms": 250 * time.Millisecond,
		"1h30m": 90 * time.Minute, "5 Minutes": 5 * time.Minute, "1.5 days": 36 * time.Hour,
	} {
		if d := new(Duration); d.UnmarshalTOML(value) != nil || time.Duration(*d) != want {
			t.Errorf("%v is %v, want %v", value, d, want)
		}
	}
	for value, want := range map[any]Size{int64(7): 7, "64MiB": 64 << 20, "1.5 gb": 1.5e9} {
		if s := new(Size); s.UnmarshalTOML(value) != nil || *s != want {
			t.Errorf("%v is %v, want %v", value, s, want)
		}
	}
	for _, value := range []any{"", "-1", "NaN", "1 parsec", true, int64(-1)} {
		if new(Duration).UnmarshalTOML(value) == nil || new(Size).UnmarshalTOML(value) == nil {
			t.Errorf("%#v was accepted", value)
		}
	}
}

// The sandbox.toml at the root is the reference. It must show every key, and
// the defaults that it shows must be the real ones.
func TestReferenceFile(t *testing.T) {
	text, err := os.ReadFile("../../" + DefaultFile)
	if err != nil {
		t.Fatal(err)
	}
	var walk func(reflect.Type)
	walk = func(table reflect.Type) {
		for field := range table.Fields() {
			key, kind := field.Tag.Get("toml"), field.Type
			if kind.Kind() == reflect.Map && kind.Elem().Kind() == reflect.Struct {
				kind = kind.Elem()
			}
			switch {
			case key == "" || key == "-":
			case kind.Kind() == reflect.Struct:
				walk(kind)
			case !strings.Contains(string(text), key+" = ") && !strings.Contains(string(text), "."+key+"]"):
				t.Errorf("the key %s is not shown", key)
			}
		}
	}
	walk(reflect.TypeFor[Config]())

	shown, err := load(t, regexp.MustCompile(`(?m)^#(\S)`).ReplaceAllString(string(text), "$1"), Flags{})
	if err != nil {
		t.Fatal(err)
	}
	want, _ := load(t, "", Flags{})
	if shown.Server != want.Server || shown.Limits != want.Limits || shown.Sandbox.Workspace != want.Sandbox.Workspace {
		t.Errorf("shown: %+v\n real: %+v", shown, want)
	}
	if got, want := shown.Plugins["hello"].Limits, (PluginLimits{Instances: 4}).WithDefaults(); got != want {
		t.Errorf("plugin limits shown: %+v, real: %+v", got, want)
	}
}
