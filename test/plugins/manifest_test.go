package plugins_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func TestAHandlerThatTheModuleLacksIsRefused(t *testing.T) {
	t.Parallel()
	folder := rogueFolder(t, "")
	good := harness.ReadFile(t, folder, "plugin.toml")
	s := harness.Start(t, harness.Options{Config: entry(folder)})
	for origin, manifest := range map[string]string{
		"the route POST /v1/rogue/{act}": strings.Replace(good, `handler = "act"`, `handler = "exeucte"`, 1),
		"the language own":               good + "[[languages]]\nname = 'own'\nhandler = 'exeucte'",
		"the tool own":                   good + "[[tools]]\nname = 'own'\ndescription = 'Runs.'\nhandler = 'exeucte'",
		"on_stop":                        "on_stop = 'exeucte'\n" + good,
	} {
		harness.WriteFile(t, folder+"/plugin.toml", manifest)
		output, err := s.CLI(t, "reload")
		if harness.Contains(t, output, `no handler "exeucte"`, origin); err == nil {
			t.Errorf("the reload took %s", origin)
		}
		act(t, s, "nothing").OK()
	}
	if output, err := s.CLI(t, "check"); err == nil || !strings.Contains(output, `no handler "exeucte"`) {
		t.Errorf("check gave %v\n%s", err, output)
	}
}

// The frozen module of ABI 1 takes any handler's name, and so lacks none.
func TestAModuleThatTakesEveryHandlerPassesTheCheck(t *testing.T) {
	t.Parallel()
	config := fmt.Sprintf("plugins.relay.path = %q\n", filepath.Join(harness.Root(), "test", "abi", "testdata", "frozen-v1"))
	dir := t.TempDir()
	harness.WriteFile(t, dir+"/sandbox.toml", config)
	if output, err := harness.Command(t, dir, "check").CombinedOutput(); err != nil {
		t.Errorf("check gave %v\n%s", err, output)
	}
}

func TestAManifestNamesAHeaderForTheToken(t *testing.T) {
	t.Parallel()
	const token = "the-servers-token"
	folder := rogueFolder(t, "headers = ['X-Note']\nquery = ['api_key']\n")
	manifest := harness.ReadFile(t, folder, "plugin.toml")
	harness.WriteFile(t, folder+"/plugin.toml", "token_headers = ['X-Rogue-Key']\n"+manifest)
	s := harness.Start(t, harness.Options{Token: token, Config: entry(folder, "trace = true")})
	send := func(path string, headers ...string) harness.Reply {
		return s.Do(t, "POST", path, J{}, append(headers, "Authorization", "")...)
	}
	send("/v1/rogue/nothing", "X-Rogue-Key", token, "X-Note", token).OK()
	send("/v1/rogue/nothing?api_key=" + token).OK()
	send("/v1/rogue/nothing?api_key=its-own", "X-AIO-API-Key", token, "X-Note", "a-note").OK()
	send("/v1/rogue/nothing", "X-Rogue-Key", "wrong").Fails(401)
	send("/v1/bash/exec", "X-Rogue-Key", token).Fails(401)
	// The trace shows all that the plugin was given, and would mask a token in it.
	s.AwaitLog(t, "its-own")
	if log := s.Log(); !strings.Contains(log, "a-note") || strings.Contains(log, "[token]") {
		t.Errorf("the plugin was given:\n%s", log)
	}
	for complaint, bad := range map[string]string{
		"may not see a token":  "token_headers = ['x-note']\n" + manifest,
		"cannot carry a token": "token_headers = ['Cookie']\n" + manifest,
		"X-AIO-API-Key header": strings.Replace(manifest, "X-Note", "X-AIO-API-Key", 1),
	} {
		harness.WriteFile(t, folder+"/plugin.toml", bad)
		if output, err := s.CLI(t, "reload"); err == nil || !strings.Contains(output, complaint) {
			t.Errorf("want %q, got %v\n%s", complaint, err, output)
		}
	}
}
