package aio_test

import (
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func TestStartHooksRunInOrderInTheSandbox(t *testing.T) {
	t.Parallel()
	harness.Need(t, "curl")
	s := harness.Start(t, harness.Options{Env: []string{
		"RUN_HOOK_INIT=echo init >>order\r\nsleep 300 & echo $! >companion\r\nprintf 'said'\r\nexit 3",
		"RUN_HOOK_PRE_SERVICES=sleep 0.3; [[ $PWD == $WORKSPACE ]] && echo pre >>order",
		`RUN_HOOK_POST_READY=until [ -e go ]; do sleep 0.05; done; curl -sf $SANDBOX_BASE_URL/v1/sandbox >/dev/null && echo post >>order`,
	}})
	run(t, s, "", "cat order; touch go").OK(J{"stdout": "init\npre\n"})
	harness.Eventually(t, "the last hook has run", func() bool { return harness.ReadFile(t, s.Workspace, "order") == "init\npre\npost\n" })
	harness.Contains(t, s.Log(), "hook=RUN_HOOK_INIT line=said", "ended with code 3")
	companion := s.AwaitPIDs(t, s.Workspace+"/companion", 1)
	if !harness.Alive(companion[0]) || strings.Contains(s.Log(), "no effect") {
		t.Errorf("what a hook left running has ended, or the log has a warning:\n%s", s.Log())
	}
	s.Stop(t)
	harness.AwaitEnd(t, companion...)
}

func TestAStartHookThatNeverEndsLetsTheServerStop(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{Isolation: "virtual", Env: []string{"RUN_HOOK_INIT=echo begun; sleep 300", "RUN_HOOKS_STRICT=true"}})
	s.AwaitLog(t, "line=begun")
	s.Stop(t)
}

func TestAStrictHookThatFailsEndsTheServer(t *testing.T) {
	t.Parallel()
	for variables, want := range map[[2]string]string{
		{"RUN_HOOKS_STRICT=true", "RUN_HOOK_INIT=exit 4"}:       "RUN_HOOK_INIT ended with code 4",
		{"RUN_HOOKS_STRICT=True", "RUN_HOOK_POST_READY=exit 5"}: "RUN_HOOK_POST_READY ended with code 5",
		{"RUN_HOOKS_STRICT=maybe", "RUN_HOOK_INIT=true"}:        `RUN_HOOKS_STRICT: "maybe"`,
	} {
		serve := harness.Command(t, harness.TempDir(t), "serve", "--listen", "127.0.0.1:0")
		serve.Env = append(serve.Env, variables[:]...)
		output, err := serve.CombinedOutput()
		if harness.Contains(t, string(output), want); err == nil {
			t.Errorf("with %v the server ended well", variables)
		}
	}
}

func TestAVariableOfAIOsWithNoEffectGetsAWarning(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{Config: "plugins.aio.enabled = false", Env: []string{
		"PROXY_SERVER=user:password@127.0.0.1:1", "MAX_SHELL_SESSIONS=5", "BROWSER_URL_BLOCKLIST=a", "RUN_HOOK_LATER=true", "AIO_SKILLS_PATH=/skills",
		"PROXY_MAP=", "DISABLE_JUPYTER=true",
	}})
	log := s.Log()
	for _, name := range []string{"PROXY_SERVER", "MAX_SHELL_SESSIONS", "BROWSER_URL_BLOCKLIST", "RUN_HOOK_LATER", "AIO_SKILLS_PATH"} {
		harness.Contains(t, log, name+" is a variable of AIO Sandbox's that has no effect")
	}
	harness.Contains(t, log, "HTTPS_PROXY", "plugins.shell.config.max_sessions")
	for _, text := range []string{"password", "PROXY_MAP", "DISABLE_JUPYTER"} {
		if strings.Contains(log, text) {
			t.Errorf("the log has %q:\n%s", text, log)
		}
	}
}
