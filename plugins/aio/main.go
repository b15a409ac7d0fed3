// Command aio is the plugin behind the rest of AIO Sandbox's API: /v1/skills, /v1/util,
// and the operations that Sandhost lacks, which say what to use instead.
package main

import "github.com/sandhost/sandhost/abi/pdk"

var settings struct {
	MaxSkills  int    `json:"max_skills"`
	SkillsPath string `json:"skills_path"`
}

func init() {
	pdk.Settings(&settings)
	pdk.Route("register", register)
	pdk.Route("list", list)
	pdk.Route("content", content)
	pdk.Route("remove", remove)
	pdk.Route("clear", removeAll)
	pdk.Route("load", load)
	pdk.Route("convert", convert)
	pdk.Route("no_display", unsupported("has no desktop to record; record the browser's page with POST /v1/browser/page/record, or watch it in the console"))
	pdk.Route("no_observe", unsupported("keeps no reports on resources; the console shows what each sandbox uses, and GET /metrics has the server's figures for Prometheus"))
	pdk.Route("no_proxy", unsupported("lets no client change where a sandbox's traffic goes; give the server HTTPS_PROXY and NO_PROXY for an upstream proxy, "+
		"and set [sandbox.network] in sandbox.toml for the hosts that may be reached. A program in the sandbox is at /proxy/PORT/"))
}

func main() {}

func unsupported(instead string) func(*pdk.Task, struct{}) (any, error) {
	return func(*pdk.Task, struct{}) (any, error) { return nil, pdk.Fail(501, "Sandhost %s", instead) }
}
