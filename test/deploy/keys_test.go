//go:build deploy

package deploy_test

import (
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

// testKeys has two servers keep keys in the chart's Secret, with no more than the chart's Role.
func testKeys(t *testing.T, k apiServer) {
	const namespace = "keys"
	k.namespace(t, namespace, "privileged")
	install := func(config string) (set statefulSet) {
		k.run(t, fmt.Sprintf("config: %q", config), "helm", "upgrade", "--install", "box", chart, "-n", namespace, "-f-")
		k.get(t, namespace, "statefulset/box-sandhost", &set)
		return set
	}
	harness.Contains(t, string(install("#[teams.red]").Spec.Template), `"automountServiceAccountToken": false`)
	template := install("[teams.red]").Spec.Template
	harness.Contains(t, string(template), `"automountServiceAccountToken": true`, `"serviceAccountName": "box-sandhost"`)
	harness.Contains(t, k.run(t, "", "kubectl", "get", "-n", namespace, "networkpolicy/box-sandhost", "-o=json"), `"port": 6443`)
	if _, err := k.try("", "kubectl", "get", "-n", namespace, "secret/box-sandhost", "--as=system:serviceaccount:keys:box-sandhost"); err == nil {
		t.Error("the pods' account can read another Secret")
	}

	// This is what a kubelet gives a pod.
	account := t.TempDir()
	harness.ProjectVolume(t, account, map[string]string{
		"namespace": namespace, "ca.crt": harness.ReadFile(t, filepath.Join(k.dir, "apiserver.crt")),
		"token": k.run(t, "", "kubectl", "create", "token", "box-sandhost", "-n", namespace),
	})
	host, port, _ := net.SplitHostPort(strings.TrimPrefix(k.run(t, "", "kubectl", "config", "view", "-o=jsonpath={.clusters[0].cluster.server}"), "https://"))
	_, env := k.container(t, namespace, "box-sandhost-0", template)
	opts := harness.Options{
		Token: env["AUTH_TOKEN"], Config: fmt.Sprintf("auth.service_account_dir = %q\n[teams.red]", account),
		Env: []string{"SANDHOST_KEYS_SECRET=" + env["SANDHOST_KEYS_SECRET"], "KUBERNETES_SERVICE_HOST=" + host, "KUBERNETES_SERVICE_PORT=" + port},
	}
	servers := []*harness.Server{harness.Start(t, opts), harness.Start(t, opts)}
	use := func(s *harness.Server, made harness.Reply) harness.Reply {
		return s.Do(t, "GET", "/auth", nil, "Authorization", "Bearer "+made.Text("data.key"))
	}
	made := make([]harness.Reply, 10)
	var writers sync.WaitGroup
	for i := range made {
		writers.Go(func() {
			made[i] = servers[i%2].Post(t, "/v1/keys", harness.J{"team": "red"}).OK()
			use(servers[1-i%2], made[i]).Has("team", "red")
		})
	}
	writers.Wait()
	install("[teams.red]\n[teams.blue]")
	if count := servers[0].Get(t, "/v1/keys").OK().Len("data.keys"); count != len(made) {
		t.Errorf("%d of %d keys have outlasted each other and an upgrade", count, len(made))
	}
	use(servers[1], made[0]).Has("team", "red")
	servers[0].Do(t, "DELETE", "/v1/keys/"+made[0].Text("data.id"), nil).OK()
	use(servers[1], made[0]).Fails(401, "revoked")

	k.run(t, "", "kubectl", "delete", "-n", namespace, "rolebinding/box-sandhost")
	harness.Eventually(t, "keys that cannot be checked are refused", func() bool { return use(servers[1], made[1]).Status == 503 })
	servers[1].Get(t, "/v1/keys").Fails(503, "forbidden")
}
