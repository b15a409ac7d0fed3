package pdktest_test

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"os"
	"testing"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
	"github.com/sandhost/sandhost/abi/pdk/pdktest"
)

func init() {
	pdk.Route("echo", func(t *pdk.Task, input json.RawMessage) (json.RawMessage, error) {
		t.Hint = t.Request().Headers["accept"] + t.Request().Headers["other"]
		return input, nil
	})
}

const manifest = `
name = "p"
grants = { spawn = ["perl", "node:node22"], read = ["$HOME"], write = ["$WORKSPACE/out"], call = ["friend"], sandboxes = ["read"] }
config.Limit = { type = "size", default = "2KiB" }
routes = [
	{ method = "POST", path = "/run", handler = "run" },
	{ method = "POST", path = "/encoded", handler = "run", base64 = "data" },
	{ method = "GET", path = "/jobs/{id}", handler = "echo", headers = ["Accept"], input = { required = ["code"], properties = { code.type = "string", timeout = { type = "integer", minimum = 1, default = 30 } } } },
]
languages = [{ name = "l", handler = "echo" }]
`

func withManifest(t *testing.T) *pdktest.Host {
	t.Chdir(t.TempDir())
	equal(t, os.WriteFile("plugin.toml", []byte(manifest), 0o600), nil)
	t.Cleanup(func() { settings.Limit = 0 })
	return pdktest.New(t)
}

func TestInputAndSettingsFollowTheManifest(t *testing.T) {
	h := withManifest(t)
	equal(t, settings.Limit, 2048)
	h.Request.Headers = map[string]string{"accept": "listed", "other": "unlisted"}
	got := h.Call("GET /jobs/{id}", `{"id": "j", "code": "x", "dropped": 1}`).Envelope()
	equal(t, string(got.Data)+got.Hint, `{"code":"x","id":"j","timeout":30}listed`)
	h.Call("echo", `{"timeout": 0}`).Fails(422, "code: is required; timeout: minimum: got 0, want 1")

	type input struct {
		Code    string `json:"code"`
		Timeout int    `json:"timeout"`
	}
	equal(t, string(h.Call("echo", input{}).Envelope().Data), `{"code":"","timeout":30}`)
	h.Call("echo", input{Timeout: -1}).Fails(422, "timeout")
	equal(t, string(h.Call("echo", abi.CodeRequest{Language: "l"}).Envelope().Data), `{"language":"l","code":"","timeout":0}`)
}

func TestGrantsFollowTheManifest(t *testing.T) {
	h := withManifest(t)
	h.OnSpawn(func(pdktest.Command) pdktest.Outcome { return pdktest.Outcome{} })
	h.OnCall("friend", "h", func([]byte) (int, any) { return 200, "{}" })
	h.AddRuntime(abi.Runtime{Name: "node22", Family: abi.FamilyNode, Default: true})
	h.AddRuntime(abi.Runtime{Name: "node20", Family: abi.FamilyNode})
	run(h, func(task *pdk.Task) {
		const denied = abi.CodeDenied
		for runtime, want := range map[string]abi.Code{"perl": "", "node": "", "node20": denied, "bash": denied} {
			equal(t, code(task.Spawn(abi.SpawnArgs{Runtime: runtime}, nil)), want)
		}
		equal(t, len(must(pdk.Do(task, abi.RuntimeList, abi.RuntimeArgs{Family: abi.FamilyNode})).Runtimes), 1)
		for name, want := range map[string]abi.Code{"out/a": "", must(task.Scratch("")).Path + "/a": "", "out/../a": denied, "outer": denied, "~/a": denied} {
			equal(t, abi.CodeOf(task.WriteFile(name, nil)), want)
		}
		for name, want := range map[string]abi.Code{"out/a": "", "~": "", "~/absent": abi.CodeNotFound, "absent": denied} {
			equal(t, code(task.Stat(name)), want)
		}
		equal(t, code(pdk.Do(task, abi.PluginCall, abi.CallArgs{Plugin: "friend", Handler: "h"})), "")
		equal(t, code(pdk.Do(task, abi.PluginCall, abi.CallArgs{Plugin: "stranger"})), denied)
		equal(t, code(task.ListSandboxes("")), "")
		equal(t, code(task.Enter("default")), denied)
		equal(t, code(task.CreateSandbox(abi.NewSandbox{})), denied)
	})
}

func TestABodyIsUsedOnce(t *testing.T) {
	h := withManifest(t)
	body = func(task *pdk.Task) (any, error) {
		must(pdk.Do(task, abi.FSReceive, abi.PathArgs{Path: "out/a"}))
		equal(t, code(pdk.Do(task, abi.FSReceive, abi.PathArgs{Path: "out/b"})), abi.CodeInvalid)
		return nil, task.ReplyFile(abi.FileReplyArgs{Path: "out/a"})
	}
	equal(t, string(h.Upload("run", nil, []byte("streamed")).Body), "streamed")
	equal(t, string(h.Call("POST /encoded", `{"data": "aGk="}`).Body), "hi")
	h.Call("POST /encoded", `{"data": "?"}`).Fails(422, "base64")

	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, name := range []string{"d/a", "../escapes"} {
		equal(t, w.WriteHeader(&tar.Header{Name: name, Size: 1}), nil)
		must(w.Write([]byte("x")))
	}
	body = func(task *pdk.Task) (any, error) { return pdk.Do(task, abi.FSUnpack, abi.PathArgs{Path: "out"}) }
	h.Upload("run", nil, archive.Bytes()).Fails(403, "/workspace/escapes")
	h.Upload("run", nil, []byte("text")).Fails(400, "not a whole tar archive")
	equal(t, h.ReadFile("out/d/a"), "x")
}

func TestHandlersReadTheFakesClock(t *testing.T) {
	h := pdktest.New(t)
	h.Advance(time.Hour)
	run(h, func(task *pdk.Task) {
		began := task.Now()
		equal(t, task.Date(), h.Now())
		equal(t, task.Sleep(time.Minute), nil)
		equal(t, task.Since(began), time.Minute)
	})
}
