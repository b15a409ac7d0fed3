package ports_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func appService(port int, word string) string {
	return fmt.Sprintf(`
[services.app]
command = ["node", "app.cjs", "{port}"]
port = %d
env = { WORD = "%s {secret}" }
headers = { X-Key = "{secret}" }
`, port, word)
}

func (b box) service(t *testing.T, name string) harness.Reply {
	t.Helper()
	return b.Get(t, b.prefix+"/v1/services/"+name).OK()
}

func TestAServiceStartsOnFirstUseAndIsStartedAgain(t *testing.T) {
	b := start(t, harness.Options{Config: appService(harness.FreePort(t), "one"), Env: []string{"DISABLE_CODE_SERVER=true", "JUPYTER_LAB_PORT=9999"}})
	listed := b.Get(t, "/v1/services").OK(J{"services.0.name": "app", "services.0.state": "stopped", "services.1.name": "jupyter", "services.1.port": 9999, "services.2": nil})
	link := listed.Text("data.services.0.url")
	var wg sync.WaitGroup
	pids := make([]int, 5)
	for i := range pids {
		wg.Go(func() { pids[i] = get(t, link).PID })
	}
	wg.Wait()
	first := get(t, link, "X-Key", "forged").is(t, 200)
	equal(t, "the processes that answered", fmt.Sprint(pids), fmt.Sprint([]int{first.PID, first.PID, first.PID, first.PID, first.PID}))
	equal(t, "its folder", first.Cwd, b.Workspace)
	equal(t, "its secret", first.Word, "one "+first.Headers["x-key"])
	harness.Eventually(t, "its output is there", func() bool { return b.service(t, "app").Text("data.output") == "the app listens" })

	get(t, link+"exit").is(t, http.StatusBadGateway)
	harness.Eventually(t, "it is restarted", func() bool { return b.service(t, "app").Int("data.restarts") == 1 })
	if get(t, link).is(t, 200).PID == first.PID {
		t.Error("the process is the same")
	}
	b.service(t, "app").OK(J{"state": "running"}).Has("data.error", "exited with code 3")

	if report := b.Reload(t, appService(harness.FreePort(t), "two")); !strings.Contains(report, `replaced service "app"`) {
		t.Errorf("the reload says %s", report)
	}
	second := get(t, link).is(t, 200)
	equal(t, "its variable after a reload", second.Word, "two "+second.Headers["x-key"])
	b.Post(t, "/v1/services/app/stop", nil).OK(J{"state": "stopped"})

	printed, err := harness.Command(t, b.Dir, "url", "--url", b.URL, "app").Output()
	if err != nil {
		t.Fatal(err)
	}
	b.service(t, "app").OK(J{"state": "running"})
	socket := connect(t, strings.TrimSpace(string(printed)))
	const tool = "/v1/mcp/sandbox/tools/sandbox_get_url"
	for _, arguments := range []J{{"service": "app"}, {"port": b.service(t, "app").Int("data.port")}} {
		get(t, b.Post(t, tool, arguments).OK(J{"isError": false}).Text("data.content.0.text")).is(t, 200)
	}
	b.Post(t, tool, J{}).OK(J{"isError": true})

	b.Reload(t, "")
	awaitCut(t, socket)
	get(t, link).is(t, 404, `no service "app"`)
}

func TestAServiceThatCannotRunSaysWhy(t *testing.T) {
	port := harness.FreePort(t)
	b := start(t, harness.Options{Config: fmt.Sprintf(`
[services.absent]
command = ["no-such-program"]
port = %[1]d
install = "ask for it"
[services.broken]
command = ["bash", "-c", "echo out of luck with {secret} >&2; exit 7"]
port = %[1]d
[services.deaf]
command = ["sleep", "999"]
port = %[1]d
start_time = "50ms"
`, port)})
	for name, why := range map[string][]string{
		"absent": {"no-such-program is not on the sandbox's PATH: ", "to install it, ask for it"}, "broken": {"code 7", "out of luck with {secret}"}, "deaf": {"did not listen", "start_time"},
	} {
		get(t, b.service(t, name).Text("data.url")).is(t, http.StatusBadGateway, why...)
		b.service(t, name).OK(J{"state": "failed"}).Has("data.error", why...)
		b.Post(t, "/v1/services/"+name+"/start", nil).Fails(503, why...)
	}
	b.serve(t, port, "127.0.0.1")
	b.Post(t, "/v1/services/deaf/start", nil).Fails(503, "another program listens")
	b.Post(t, "/v1/services/other/start", nil).Fails(404, "absent, broken, code-server")
}

func TestAServiceThatKeepsDyingIsGivenUpOn(t *testing.T) {
	b := start(t, harness.Options{Config: fmt.Sprintf(`
[services.frail]
command = ["bash", "-c", "mkdir once && exec node app.cjs $PORT"]
port = %d`, harness.FreePort(t))})
	link := b.service(t, "frail").Text("data.url")
	get(t, link+"exit").is(t, http.StatusBadGateway)
	harness.Eventually(t, "it has failed", func() bool { return b.service(t, "frail").Text("data.state") == "failed" })
	b.Post(t, "/v1/bash/exec", J{"command": "rmdir once"}).OK(J{"exit_code": 0})
	get(t, link).is(t, http.StatusBadGateway, "given up on after 4 restarts", "File exists")
	b.Post(t, "/v1/services/frail/start", nil).OK(J{"state": "running", "restarts": 0})
}

func TestAConnectionKeepsASandboxAwakeAndAServiceDoesNot(t *testing.T) {
	server := start(t, harness.Options{Isolation: harness.Namespace, Config: appService(3000, "one") + "[templates.light]\nisolation = \"virtual\""})
	b := server.create(t, J{"idle_stop": "200ms"})
	link := b.service(t, "app").Text("data.url")
	socket := connect(t, link)
	witness := server.create(t, J{"idle_stop": "600ms"})
	harness.Eventually(t, "a sandbox with more patience stops", func() bool { return !witness.running(t) })
	ping(t, socket)
	socket.Close()
	harness.Eventually(t, "the sandbox stops", func() bool { return !b.running(t) })
	equal(t, "the sandbox that its URL wakes", get(t, link).is(t, 200).Sandbox, b.id)

	light := server.create(t, J{"template": "light"})
	light.Get(t, light.prefix+"/v1/services").OK(J{"services": []any{}})
	light.Post(t, light.prefix+"/v1/services/app/start", nil).Fails(501, "virtual")
}

func TestAServiceEndsWithTheServer(t *testing.T) {
	b := start(t, harness.Options{Isolation: harness.None, Config: appService(harness.FreePort(t), "one")})
	pid := get(t, b.service(t, "app").Text("data.url")).is(t, 200).PID
	b.Stop(t)
	equal(t, "a signal to its process", syscall.Kill(pid, 0), error(syscall.ESRCH))
}
