//go:build deploy

package deploy_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

const chart = "deploy/helm/sandhost"

type statefulSet struct {
	Spec struct {
		Replicas    int
		ServiceName string
		Template    json.RawMessage
	}
}

func testValues(t *testing.T, k apiServer) {
	everything := `
replicas: 12
draining: [10, 11]
image: { repository: registry.example.com/sandhost, tag: "1.0", pullSecrets: [registry] }
auth: { existingSecret: mine }
isolation: virtual
runtimeClass: { name: sandboxed, handler: runsc }
config: "  [plugins.vercel]\n  enabled = false"
plugins: { volume: { persistentVolumeClaim: { claimName: plugins } } }
ports: { publicURL: "https://*.ports.example.com" }
storage: { size: 1Ti, className: fast }
service: { type: LoadBalancer, annotations: { a: b } }
ingress: { enabled: true, host: api.example.com, className: any, tlsSecret: tls, annotations: { a: b } }
networkPolicy: { from: [{ podSelector: {} }], internet: false, egress: [{ to: [{ ipBlock: { cidr: 10.1.0.0/16 } }] }] }
updateStrategy: OnDelete
env: [{ name: TZ, value: UTC }]
volumes: [{ name: more, emptyDir: {} }]
volumeMounts: [{ name: more, mountPath: /more }]
podLabels: { a: b, app.kubernetes.io/name: other }
podAnnotations: { a: b }
nodeSelector: { a: b }
tolerations: [{ key: a, operator: Exists }]
affinity: { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [{ topologyKey: a, labelSelector: {} }] } }
topologySpreadConstraints: [{ maxSkew: 1, topologyKey: a, whenUnsatisfiable: ScheduleAnyway, labelSelector: {} }]
priorityClassName: system-cluster-critical`
	for _, c := range []struct{ namespace, release, level, values, kinds string }{
		{"usual", "sandhost", "privileged", "", "configmap networkpolicy role rolebinding secret secret service service serviceaccount statefulset"},
		{"kata", "a", "privileged", "{privileged: true, runtimeClass: {name: kata, handler: kata}}", "configmap networkpolicy role rolebinding runtimeclass secret secret service service serviceaccount statefulset"},
		{"least", strings.Repeat("long", 13), "restricted", "{isolation: none, replicas: 1, ports: {enabled: false}, networkPolicy: {enabled: false}}", "configmap role rolebinding secret secret service service serviceaccount statefulset"},
		{"most", "my-sandhost", "restricted", everything, "configmap ingress networkpolicy role rolebinding runtimeclass secret service service serviceaccount statefulset"},
	} {
		t.Run(c.namespace, func(t *testing.T) {
			t.Parallel()
			k.namespace(t, c.namespace, c.level)
			rendered := k.run(t, c.values, "helm", "template", c.release, chart, "-n", c.namespace, "-f-")
			var kinds []string
			var set statefulSet
			for _, object := range strings.Fields(k.run(t, rendered, "kubectl", strictly(c.namespace, "create", "-o=name", "-f-")...)) {
				if kinds = append(kinds, object[:strings.IndexAny(object, "./")]); strings.HasPrefix(object, "statefulset") {
					k.get(t, c.namespace, object, &set)
				}
			}
			if got := strings.Join(slices.Sorted(slices.Values(kinds)), " "); got != c.kinds {
				t.Errorf("it made %s, want %s", got, c.kinds)
			}
			if err := k.admitPod(c.namespace, set.Spec.Template, "data"); err != nil {
				t.Error(err)
			}
			// A server drops a field whose feature is off, and says nothing.
			if c.namespace == "usual" && (!strings.Contains(string(set.Spec.Template), `"Unmasked"`) || !strings.Contains(string(set.Spec.Template), `"hostUsers": false`)) {
				t.Errorf("the stored pod cannot confine: %s", set.Spec.Template)
			}
			dir := t.TempDir()
			harness.ProjectVolume(t, dir, k.configMap(t, c.namespace, strings.TrimSuffix(set.Spec.ServiceName, "-peers")))
			if output, err := harness.Command(t, dir, "plugin", "list").CombinedOutput(); err != nil || strings.Contains(string(output), "\nvercel ") != (c.namespace != "most") {
				t.Errorf("with the rendered sandbox.toml, the plugins are: %v\n%s", err, output)
			}
		})
	}
}

func testBadValues(t *testing.T, k apiServer) {
	for values, want := range map[string]string{
		"replica: 3":                          "'replica' not allowed",
		"isolation: docker":                   "/isolation",
		"config: '[cluster]'":                 "the chart writes them",
		"{isolation: none, privileged: true}": "privileged is only for",
		"runtimeClass: {handler: runsc}":      "runtimeClass.name is required",
		"ingress: {enabled: true}":            "ingress.host is required",
		"{ingress: {enabled: true, host: a}, ports: {publicURL: 'http://a'}}": "the API's origin",
	} {
		if _, err := k.try(values, "helm", "template", chart, "-f-"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", values, err, want)
		}
	}
}

// testChartServers plays the kubelet for an installed chart, and for its upgrade.
func testChartServers(t *testing.T, k apiServer) {
	const namespace = "servers"
	k.namespace(t, namespace, "privileged")
	dir, addresses, portAddresses := t.TempDir(), harness.ReplicaAddresses(t), harness.ReplicaAddresses(t)
	install := func(values string) (set statefulSet) {
		k.run(t, values+"\nshutdown: {delaySeconds: 0}", "helm", "upgrade", "--install", "box", chart, "-n", namespace, "-f-")
		k.get(t, namespace, "statefulset/box-sandhost", &set)
		files := k.configMap(t, namespace, "box-sandhost")
		// These are the pods' names in DNS, and the listener that each would have to itself.
		peers := fmt.Sprintf("box-sandhost-{n}.%s.%s.svc.cluster.local:8080", set.Spec.ServiceName, namespace)
		if !strings.Contains(files["sandbox.toml"], `"http://`+peers+`"`) {
			t.Fatalf("the peers are not at %s:\n%s", peers, files["sandbox.toml"])
		}
		for n := range 3 {
			local := strings.NewReplacer(peers, addresses, "0.0.0.0:8081", harness.ReplicaAddress(portAddresses, n), `"/plugins`, `"`+dir+"/plugins")
			harness.ProjectVolume(t, filepath.Join(dir, fmt.Sprint(n), "config"), map[string]string{"sandbox.toml": local.Replace(files["sandbox.toml"])})
		}
		return set
	}
	start := func(set statefulSet, n int) (*harness.Server, map[string]string) {
		args, env := k.container(t, namespace, fmt.Sprint("box-sandhost-", n), set.Spec.Template)
		local := maps.Clone(env)
		local["SANDHOST_CONFIG"] = filepath.Join(dir, fmt.Sprint(n), env["SANDHOST_CONFIG"])
		s := startContainer(t, append(args, "--listen", harness.ReplicaAddress(addresses, n)), local)
		harness.Eventually(t, "it is ready", func() bool { return s.Get(t, "/readyz").Status == 200 })
		return s, env
	}

	before := install("replicas: 2")
	first, env := start(before, 0)
	second, _ := start(before, 1)
	base := "/sandboxes/" + second.Post(t, "/v1/sandboxes", nil).OK(harness.J{"replica": 1, "isolation": "namespace"}).Text("data.id")
	session := first.Post(t, base+"/v1/bash/exec", harness.J{"command": "cat", "async_mode": true}).OK().Text("data.session_id")
	first.Do(t, "GET", "/v1/sandboxes", nil, "Authorization", "").Fails(401)

	harness.ProjectVolume(t, dir+"/plugins/bash", harness.BundledAs(t, "bash", "2"))
	after := install("replicas: 3\ndraining: [1]\nconfig: |\n  [plugins.bash]\n  path = \"/plugins/bash\"")
	if string(after.Spec.Template) != string(before.Spec.Template) || after.Spec.Replicas != 3 {
		t.Errorf("the upgrade would restart the pods, or add none:\n%s\n%s", before.Spec.Template, after.Spec.Template)
	}
	third, upgraded := start(after, 2)
	if len(env["AUTH_TOKEN"]) < 32 || env["AUTH_TOKEN"] != upgraded["AUTH_TOKEN"] || env["AUTH_TOKEN"] == env["SANDHOST_CLUSTER_SECRET"] {
		t.Error("the token is short, is not kept by an upgrade, or is the replicas' secret too")
	}
	second.AwaitPlugin(t, "bash", "2")
	second.Get(t, "/readyz").Fails(503, "draining")
	third.Post(t, base+"/v1/bash/write", harness.J{"session_id": session, "input": "still running"}).OK()
	second.Do(t, "DELETE", "/v1"+base, nil).OK()

	if moved := install("ports: {publicURL: 'https://*.ports.example.com'}"); string(moved.Spec.Template) == string(after.Spec.Template) {
		t.Error("a change to [ports], which no reload takes in, would restart no pod")
	}
}
