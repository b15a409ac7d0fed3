package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
)

func load(t *testing.T, text string, flags Flags, env ...string) (*Config, error) {
	t.Helper()
	flags.File = filepath.Join(t.TempDir(), DefaultFile)
	if err := os.WriteFile(flags.File, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	return Load(testLevels, flags, append([]string{"HOME=/home/u"}, env...))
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
		"# note\n\n[server]\nlsiten = \"x\"":                ":4: server.lsiten: unknown key; the keys here are audit_log, cache_dir, data_dir,",
		"\ufeff# note\r\n[srever]\r\nlisten = \"x\"":        ":2: srever: unknown key",
		"[plugins.a.limits]\n\nmemroy = 1":                  ":3: plugins.a.limits.memroy: unknown key",
		"[server]\nlisten = 8080":                           ":2: server.listen: ",
		"[server]\nlisten = \"8080\"":                       ":2: server.listen: \"8080\" is not HOST:PORT",
		"[server]\nlisten = nowhere":                        ":2: ",
		"[limits]\noutput_disk = \"1,5 GB\"":                ":2: limits.output_disk: \"1,5 GB\" is not a size",
		"[limits]\n\nkill_grace = \"soon\"":                 ":3: limits.kill_grace: \"soon\" is not a duration",
		"[limits]\nprocesses = 0":                           ":2: limits.processes: must be between",
		"[sandbox]\nisolation = \"docker\"":                 ":2: sandbox.isolation: ",
		"\n[runtimes.perl]\nextension = \".pl\"":            ":2: runtimes.perl.command: is required",
		"[plugins.a]\nsha256 = \"abc\"":                     ":2: plugins.a.sha256",
		"[auth]\nallowed_origins = [\"app.example.com\"]":   ":2: auth.allowed_origins",
		"[sandboxes]\nmax_network = {private = [\"db\"]}":   ":2: sandboxes.max_network: only a template can give private",
		"[templates.a]\nidle_stop = \"1ms\"":                ":2: templates.a.idle_stop: must be 0 for never, or at least 100ms",
		"[limits]\nupload = 512MB":                          `; text goes in quotes`,
		"[limits]\r\nprocesses = 1,000\r\n":                 "; write numbers like 10000",
		"[limits]\nprocesses = \"10\"":                      ":2: limits.processes: must be a whole number, without quotes",
		"[sandbox]\npython_version = 3.10":                  ":2: sandbox.python_version: must be text in quotes",
		"[sandbox]\nmounts = \"/opt\"":                      ":2: sandbox.mounts: must be a list",
		"[server]\nlog_level = “warn”":                      "use straight quotes",
		"# caf\xe9":                                         "save the file as UTF-8",
		"# \"$HOME/w\"\n[sandbox]\nworkspace = \"$HOME/w\"": `:3: "$HOME/w": of a path's start only "~/" is expanded`,
		"[sandbox]\nmounts = [\n'~/a',\n'~bob/b']":          `:4: "~bob/b"`,
	} {
		if _, err := load(t, text, Flags{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q\n got %v\nwant %s", text, err, want)
		}
	}
}

func TestEnvironmentThatWouldMisleadIsRefused(t *testing.T) {
	for _, entry := range []string{"SANDBOX_SRV_PORT=http", "JWT_PUBLIC_KEY=abc", "AUTH_TOKEN= ", "SANDHOST_ISOLATION=docker", "SANDHOST_LISTEN=8080"} {
		name, _, _ := strings.Cut(entry, "=")
		if _, err := load(t, "", Flags{}, entry); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("%s: %v", entry, err)
		}
	}
}

func TestUnits(t *testing.T) {
	for value, want := range map[any]time.Duration{
		int64(2): 2 * time.Second, 0.5: 500 * time.Millisecond, "90": 90 * time.Second, "250ms": 250 * time.Millisecond,
		"1h30m": 90 * time.Minute, "5 Minutes": 5 * time.Minute, "1.5 days": 36 * time.Hour, "90 sec": 90 * time.Second, ".5h": 30 * time.Minute,
		"2 weeks": 14 * 24 * time.Hour, "1 hour, 2 mins and 3\u00a0secs": time.Hour + 123*time.Second,
	} {
		if d := new(Duration); d.UnmarshalTOML(value) != nil || time.Duration(*d) != want {
			t.Errorf("%v is %v, want %v", value, d, want)
		}
	}
	for value, want := range map[any]Size{
		int64(7): 7, 1e9: 1e9, "64MiB": 64 << 20, "1.5 gb": 1.5e9, "512MB": 512e6, "2g": 2e9, "512Mi": 512 << 20, "1.5\u00a0GiB": 3 << 29,
		"100 bytes": 100, "2 Gigabytes": 2e9, "1 mebibyte": 1 << 20,
	} {
		if s := new(Size); s.UnmarshalTOML(value) != nil || *s != want {
			t.Errorf("%v is %v, want %v", value, s, want)
		}
	}
	for _, value := range []any{1.5, "1.5", "65.536"} {
		if s := new(Size); s.UnmarshalTOML(value) == nil {
			t.Errorf("%#v was taken for %v", value, s)
		}
	}
	for _, value := range []any{"", "-1", "1h30", "1,5h", "1 month", "NaN", "1 parsec", true, int64(-1)} {
		if new(Duration).UnmarshalTOML(value) == nil || new(Size).UnmarshalTOML(value) == nil {
			t.Errorf("%#v was accepted", value)
		}
	}
}

func TestFileAsWindowsSavesIt(t *testing.T) {
	const text = "[sandbox.env]\r\nNAME = \"é\"\r\n[limits]\r\nprocesses = 7\r\n"
	for name, form := range map[string]encoding.Encoding{
		"UTF-8 with a mark": unicode.UTF8BOM, "UTF-16LE": unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), "UTF-16BE": unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
	} {
		saved, _ := form.NewEncoder().String(text)
		if cfg, err := load(t, saved, Flags{}); err != nil || cfg.Sandbox.Env["NAME"] != "é" || cfg.Limits.Processes != 7 {
			t.Errorf("%s: %+v, %v", name, cfg, err)
		}
		saved, _ = form.NewEncoder().String(text + "typo = 1\r\n")
		if _, err := load(t, saved, Flags{}); err == nil || !strings.Contains(err.Error(), ":5: limits.typo") {
			t.Errorf("%s: %v", name, err)
		}
	}
}

// The image relies on these.
func TestVariablesChooseTheFileAndOutliveIt(t *testing.T) {
	file := filepath.Join(t.TempDir(), "other.toml")
	if err := os.WriteFile(file, []byte("server = {listen = ':1', data_dir = '/file', log_format = 'json'}"), 0o644); err != nil {
		t.Fatal(err)
	}
	env := []string{"SANDHOST_CONFIG=" + file, "SANDHOST_LISTEN=0.0.0.0:2", "SANDBOX_SRV_PORT=3", "SANDHOST_DATA_DIR=/data", "SANDHOST_CACHE_DIR=/cache", "SANDHOST_ISOLATION=none", "SANDHOST_LOG_LEVEL=warn", "SANDHOST_PORTS_LISTEN=:4"}
	cfg, err := Load(testLevels, Flags{Isolation: "virtual"}, env)
	if err != nil {
		t.Fatal(err)
	}
	s := cfg.Server
	got := strings.Join([]string{s.Listen, s.DataDir, s.CacheDir, s.LogLevel, s.LogFormat, cfg.Sandbox.Workspace, cfg.Sandbox.Isolation, cfg.Ports.Listen}, " ")
	if want := "0.0.0.0:3 /data /cache warn json /data/workspace virtual :4"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if _, err := Load(testLevels, Flags{}, []string{"SANDHOST_CONFIG=" + file + ".absent"}); err == nil {
		t.Error("a file that is named and missing was passed over")
	}
}
