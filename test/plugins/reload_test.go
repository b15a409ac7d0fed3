// Package plugins_test tests what the host promises about any plugin: its limits
// and grants, its languages, and reloads and swaps under traffic.
package plugins_test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func moduleHash(t *testing.T, folder string) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(harness.ReadFile(t, folder, "plugin.wasm"))))
}

func TestReloadAddsReplacesAndRemoves(t *testing.T) {
	t.Parallel()
	folder := rogueFolder(t, "")
	s := harness.Start(t, harness.Options{})
	act(t, s, "count").Fails(404)
	harness.Contains(t, s.Reload(t, entry(folder, fmt.Sprintf("sha256 = %q", pinOf(t, folder)))), `added plugin "rogue"`)
	act(t, s, "count").OK(J{"count": 1})
	harness.Contains(t, s.Reload(t, entry(folder)+"[limits]\nprocesses = 5"), "nothing changed", "[limits] takes effect only after a restart")

	// A request in flight finishes on the plugin that it began on, even a removed one.
	var wg sync.WaitGroup
	wg.Go(func() { act(t, s, "run", J{"script": blocking}).OK(J{"label": "first", "stdout": "finished\n"}) })
	awaitStarted(t, s)
	harness.Contains(t, s.Reload(t, entry(folder, `config.label = "second"`)), `replaced plugin "rogue"`)
	act(t, s, "nothing").OK(J{"label": "second"})
	act(t, s, "count").OK(J{"count": 2})

	child := s.PIDs(t, s.Post(t, "/v1/bash/exec", J{"command": "sleep 999 & echo $!"}).OK().Text("data.stdout"))[0]
	harness.Contains(t, s.Reload(t, "plugins.bash.enabled = false"), `removed plugin "bash", plugin "rogue"`)
	act(t, s, "count").Fails(404)
	release(t, s)
	wg.Wait()
	harness.AwaitEnd(t, child)
}

func TestSIGHUPReloads(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{})
	s.Configure(t, "not toml")
	s.Signal(t, syscall.SIGHUP)
	s.AwaitLog(t, "reload failed; nothing changed")
	s.Configure(t, entry(rogueFolder(t, "")))
	s.Signal(t, syscall.SIGHUP)
	s.AwaitLog(t, "msg=reloaded")
	act(t, s, "nothing").OK()
}

func TestWatchFollowsTheConfigurationAndThePluginsFiles(t *testing.T) {
	t.Parallel()
	folder := rogueFolder(t, "")
	wasm := harness.ReadFile(t, folder, "plugin.wasm")
	s := harness.Start(t, harness.Options{Args: []string{"--watch"}})
	if err := os.Remove(folder + "/plugin.wasm"); err != nil {
		t.Fatal(err)
	}
	s.Configure(t, entry(folder))
	s.AwaitLog(t, "has no plugin.wasm")
	harness.WriteFile(t, folder+"/plugin.wasm", wasm)
	harness.Eventually(t, "the plugin is added", func() bool { return act(t, s, "nothing").Status == 200 })

	manifest, _ := os.ReadFile(folder + "/plugin.toml")
	harness.WriteFile(t, folder+"/plugin.toml", strings.Replace(string(manifest), "first", "edited", 1))
	harness.Eventually(t, "the plugin is replaced", func() bool { return act(t, s, "nothing").OK().Text("data.label") == "edited" })
}

func TestBadReloadChangesNothingAndCheckFindsTheSame(t *testing.T) {
	t.Parallel()
	good := rogueFolder(t, "")
	s := harness.Start(t, harness.Options{Config: entry(good)})
	altered := func(file string, change func(string) string) string {
		folder := rogueFolder(t, "")
		data, _ := os.ReadFile(folder + "/" + file)
		harness.WriteFile(t, folder+"/"+file, change(string(data)))
		return folder
	}
	replace := func(old, with string) func(string) string {
		return func(text string) string { return strings.Replace(text, old, with, 1) }
	}
	route := func(method, path string) string {
		return fmt.Sprintf("[[routes]]\nmethod = %q\npath = %q\nhandler = \"act\"", method, path)
	}
	const language = "[[languages]]\nname = \"x\"\nhandler = \"code\""
	twin := altered("plugin.toml", func(text string) string { return strings.Replace(text, "/v1/rogue/", "/v1/twin/", 1) + language })
	count := 0
	for cause, config := range map[string]string{
		"sandbox.toml:3: plugins.rogue.pth: unknown key": entry(good, "pth = 1"),
		"plugins.rogue.config.label: must be of type":    entry(good, "config.label = 1"),
		"plugins.typo: needs a path":                     entry(good) + "[plugins.typo]",
		"has no plugin.toml":                             entry(t.TempDir()),
		"not a WebAssembly module":                       entry(altered("plugin.wasm", func(string) string { return "text" })),
		"unexpected EOF":                                 entry(altered("plugin.wasm", func(wasm string) string { return wasm[:len(wasm)/2] })),
		`plugin "rogue" cannot start`:                    entry(altered("plugin.toml", replace("\"string\"\ndefault = \"first\"", "\"count\"\ndefault = 1"))),
		"needs ABI 2":                                    entry(altered("plugin.toml", replace("abi = 1", "abi = 2"))),
		moduleHash(t, good):                              entry(good, `sha256 = "`+strings.Repeat("0", 64)+`"`),
		`"node" goes beyond`:                             entry(good, `grants.spawn = ["node"]`),
		`POST /v1/bash/exec is claimed by both plugin "bash" and plugin "rogue"`: entry(rogueFolder(t, route("POST", "/v1/bash/exec"))),
		"claimed by both the server itself":                                      entry(rogueFolder(t, route("GET", "/healthz"))),
		"language conflict":                                                      entry(rogueFolder(t, language)) + fmt.Sprintf("[plugins.twin]\npath = %q", twin),
	} {
		// The good half of a bad configuration must not take effect either.
		s.Configure(t, config+"\n[plugins.code]\nenabled = false")
		for _, command := range []string{"reload", "check"} {
			output, err := s.CLI(t, command)
			if harness.Contains(t, output, cause); err == nil {
				t.Errorf("%s succeeded despite: %s", command, cause)
			}
		}
		count++
		act(t, s, "count").OK(J{"count": count})
		s.Post(t, "/v1/code/execute", J{}).Fails(422)
	}
}

func TestPluginListShowsVersionHashRoutesAndGrants(t *testing.T) {
	t.Parallel()
	dir, folder := t.TempDir(), rogueFolder(t, "")
	harness.WriteFile(t, dir+"/sandbox.toml", entry(folder, "grants.call = []"))
	output, err := harness.Command(t, dir, "plugin", "list").Output()
	if err != nil {
		t.Fatal(err)
	}
	harness.Contains(t, string(output), "bash 0.1.0 (bundled, ABI 1)", "rogue 1.0.0 (/", moduleHash(t, folder)+"\n  grants     spawn bash\n", "POST /v1/rogue/{act}")
}
