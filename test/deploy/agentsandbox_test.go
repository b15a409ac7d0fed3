//go:build deploy

package deploy_test

import (
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"os"
	"strings"
	"testing"

	"github.com/golang-jwt/jwt/v5"

	"github.com/sandhost/sandhost/test/harness"
)

func testAgentSandbox(t *testing.T, k apiServer) {
	const namespace = "tenants"
	if _, err := os.Stat(harness.Tools("agent-sandbox", "version")); err != nil {
		harness.Missing(t, `the CRDs of agent-sandbox, which "make test-kubernetes" fetches`)
	}
	k.run(t, "", "kubectl", "create", "-f", harness.Tools("agent-sandbox"))
	k.run(t, "", "kubectl", "wait", "--for=condition=Established", "--timeout=2m", "crd", "--all")
	k.namespace(t, namespace, "restricted")
	k.run(t, `{"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "gvisor"}, "handler": "runsc"}`, "kubectl", "create", "-f-")

	key := newRSAKey(t)
	public, _ := x509.MarshalPKIXPublicKey(&key.PublicKey) // it knows RSA
	k.run(t, string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: public})), "kubectl", "create", "configmap", "sandhost-jwt", "-n", namespace, "--from-file=public.pem=/dev/stdin")
	if made := k.run(t, "", "kubectl", strictly(namespace, "apply", "-f", "deploy/agent-sandbox")...); strings.Count(made, " created") != 3 {
		t.Errorf("it made %s", made)
	}
	misspelt := `{"apiVersion": "extensions.agents.x-k8s.io/v1beta1", "kind": "SandboxClaim", "metadata": {"name": "b"}, "spec": {"warmPoolRef": {"name": "a"}, "pool": 1}}`
	if _, err := k.try(misspelt, "kubectl", strictly(namespace, "create", "-f-")...); err == nil || !strings.Contains(err.Error(), "unknown field") {
		t.Errorf("the validation is not strict: %v", err)
	}

	// A CRD checks only the form of the pod and the policy that its controller will make.
	var template struct {
		Spec struct {
			PodTemplate   json.RawMessage
			NetworkPolicy harness.J
		}
	}
	k.get(t, namespace, "sandboxtemplate/sandhost", &template)
	if err := k.admitPod(namespace, template.Spec.PodTemplate, "home"); err != nil {
		t.Error(err)
	}
	policy, _ := json.Marshal(harness.J{"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": harness.J{"name": "a"}, "spec": template.Spec.NetworkPolicy})
	k.run(t, string(policy), "kubectl", strictly(namespace, "create", "-f-")...)

	args, env := k.container(t, namespace, "sandhost-abcde", template.Spec.PodTemplate)
	s := startContainer(t, args, env)
	exec := func(audience string) harness.Reply {
		token, _ := jwt.NewWithClaims(jwt.SigningMethodRS256, jwt.MapClaims{"aud": audience}).SignedString(key) // the key is of that kind
		return s.Do(t, "POST", "/v1/bash/exec", harness.J{"command": "echo hi"}, "Authorization", "Bearer "+token)
	}
	exec("sandhost-abcde").OK(harness.J{"stdout": "hi\n"})
	exec("sandhost-other").Fails(401, "audience")
}
