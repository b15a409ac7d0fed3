package main

import (
	"cmp"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

const templateLabel = "e2b.template"

func init() {
	route("create", 201, createSandbox)
	route("connect_sandbox", 200, func(t *pdk.Task, in sandboxInput) (any, error) {
		b, err := t.Enter(in.ID)
		if err != nil {
			return nil, err
		}
		return admit(t, b)
	})
	route("kill_sandbox", 204, func(t *pdk.Task, in sandboxInput) (any, error) { return nil, t.DeleteSandbox(in.ID) })
}

type sandboxInput struct {
	ID string `json:"id"`
}

func createSandbox(t *pdk.Task, in struct {
	Template string            `json:"templateID"`
	Timeout  int64             `json:"timeout"`
	Env      map[string]string `json:"envVars"`
}) (any, error) {
	args := abi.NewSandbox{
		Template: settings.Template, Workspace: defaultHome, Env: in.Env, IdleStop: new(int64(0)),
		Lifetime: cmp.Or(in.Timeout, 300) * 1000, Labels: map[string]string{templateLabel: in.Template},
		Network: &abi.Network{Mode: abi.NetworkWidest},
	}
	if in.Template != "base" && in.Template != "code-interpreter-v1" {
		args.Image = in.Template
	}
	b, err := t.CreateSandbox(args)
	if err != nil {
		return nil, err
	}
	return admit(t, b)
}

func admit(t *pdk.Task, b abi.NamedSandbox) (any, error) {
	token, err := pdk.Do(t, abi.SandboxToken, abi.SandboxArgs{Sandbox: b.ID})
	return map[string]string{
		"sandboxID": b.ID, "templateID": b.Labels[templateLabel], "clientID": "sandhost", "envdVersion": envdVersion,
		"envdAccessToken": token.Token, "trafficAccessToken": token.Token,
	}, err
}
