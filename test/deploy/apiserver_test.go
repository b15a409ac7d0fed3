//go:build deploy

// Package deploy_test checks what is in deploy/ with the real tools, which "make test-kubernetes" installs.
package deploy_test

import (
	"bytes"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

// apiServer is a kube-apiserver on loopback, with no controller and no node. It validates, admits and stores.
type apiServer struct{ dir string }

func kubeTool(name string) string { return harness.Tools("kubernetes", "bin", name) }

func newRSAKey(t *testing.T) *rsa.PrivateKey {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		t.Fatal(err)
	}
	return key
}

func startAPIServer(t *testing.T) apiServer {
	if _, err := os.Stat(kubeTool("kube-apiserver")); err != nil {
		harness.Missing(t, `kube-apiserver, etcd, kubectl and helm, which "make test-kubernetes" installs with micromamba`)
	}
	k, token := apiServer{t.TempDir()}, rand.Text()
	file := func(name, content string) string {
		harness.WriteFile(t, filepath.Join(k.dir, name), content)
		return filepath.Join(k.dir, name)
	}
	address := func() string { return harness.ReplicaAddress(harness.ReplicaAddresses(t), 0) }
	store, gossip, api := "http://"+address(), "http://"+address(), address()
	host, port, _ := net.SplitHostPort(api)
	key := file("key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(newRSAKey(t))})))
	file("kubeconfig", fmt.Sprintf(`{"apiVersion": "v1", "kind": "Config", "current-context": "test",
		"clusters": [{"name": "test", "cluster": {"server": "https://%s", "certificate-authority": "apiserver.crt"}}],
		"users": [{"name": "test", "user": {"token": %q}}], "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}]}`, api, token))

	k.daemon(t, "etcd", "--data-dir="+k.dir+"/etcd", "--unsafe-no-fsync", "--listen-client-urls="+store, "--advertise-client-urls="+store,
		"--listen-peer-urls="+gossip, "--initial-advertise-peer-urls="+gossip, "--initial-cluster=default="+gossip)
	ended := k.daemon(t, "kube-apiserver", "--etcd-servers="+store, "--bind-address="+host, "--advertise-address="+host, "--secure-port="+port, "--cert-dir="+k.dir,
		"--token-auth-file="+file("tokens.csv", token+",test,test,system:masters\n"), "--authorization-mode=RBAC", "--allow-privileged",
		"--service-account-key-file="+key, "--service-account-signing-key-file="+key, "--service-account-issuer=https://"+api,
		"--service-cluster-ip-range=10.96.0.0/16", "--endpoint-reconciler-type=none", "--watch-cache=false",
		// Only a controller would make each namespace's account.
		"--disable-admission-plugins=ServiceAccount")
	harness.Eventually(t, "the API server is ready", func() bool {
		select {
		case <-ended:
			t.Fatal("the API server has ended")
		default:
		}
		conn, err := net.Dial("tcp", api) // which costs far less than kubectl
		if err == nil {
			_ = conn.Close()
			_, err = k.try("", "kubectl", "get", "--raw=/readyz")
		}
		return err == nil
	})
	return k
}

// command gives a tool an environment in which it knows of no other cluster.
func (k apiServer) command(tool string, args ...string) *exec.Cmd {
	cmd := exec.Command(kubeTool(tool), args...)
	cmd.Dir, cmd.Env = harness.Root(), []string{"HOME=" + k.dir, "KUBECONFIG=" + filepath.Join(k.dir, "kubeconfig")}
	return cmd
}

func (k apiServer) daemon(t *testing.T, tool string, args ...string) (ended chan struct{}) {
	var log bytes.Buffer
	cmd, ended := k.command(tool, args...), make(chan struct{})
	cmd.Stderr = &log
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		_ = cmd.Wait() // it is killed
		close(ended)
	}()
	t.Cleanup(func() {
		_ = cmd.Process.Kill() // it may have ended
		if <-ended; t.Failed() {
			t.Logf("%s: …%s", tool, log.Bytes()[max(0, log.Len()-1500):])
		}
	})
	return ended
}

// try returns a tool's output. Its error has what the tool said.
func (k apiServer) try(input, tool string, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := k.command(tool, args...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &stderr
	output, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s %s: %w\n%s", tool, strings.Join(args, " "), err, &stderr)
	}
	return string(output), err
}

func (k apiServer) run(t *testing.T, input, tool string, args ...string) string {
	t.Helper()
	output, err := k.try(input, tool, args...)
	if err != nil {
		t.Fatal(err)
	}
	return output
}

// get decodes an object, such as "secret/name".
func (k apiServer) get(t *testing.T, namespace, object string, into any) {
	t.Helper()
	if err := json.Unmarshal([]byte(k.run(t, "", "kubectl", "get", "-n", namespace, object, "-o=json")), into); err != nil {
		t.Fatal(err)
	}
}

// strictly makes an unknown field, a repeated one or a warning fail.
func strictly(namespace string, args ...string) []string {
	return append(args, "-n", namespace, "--validate=strict", "--warnings-as-errors")
}

// namespace makes one that enforces a Pod Security level.
func (k apiServer) namespace(t *testing.T, name, level string) {
	t.Helper()
	k.run(t, fmt.Sprintf(`{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": %q, "labels": {"pod-security.kubernetes.io/enforce": %q}}}`, name, level),
		"kubectl", "create", "-f-")
}

// admitPod has the server judge the pod that a controller would make of a template, with a volume for its one claim.
func (k apiServer) admitPod(namespace string, template json.RawMessage, claim string) error {
	var pod struct{ Metadata, Spec harness.J }
	if err := json.Unmarshal(template, &pod); err != nil {
		return err
	}
	volumes, _ := pod.Spec["volumes"].([]any)
	pod.Metadata["name"], pod.Spec["volumes"] = "pod", append(volumes, harness.J{"name": claim, "persistentVolumeClaim": harness.J{"claimName": claim}})
	text, _ := json.Marshal(harness.J{"apiVersion": "v1", "kind": "Pod", "metadata": pod.Metadata, "spec": pod.Spec})
	_, err := k.try(string(text), "kubectl", strictly(namespace, "create", "--dry-run=server", "-f-")...)
	return err
}

// container returns the arguments and environment that a kubelet would give a pod's first container.
func (k apiServer) container(t *testing.T, namespace, pod string, template json.RawMessage) (args []string, env map[string]string) {
	type keyRef struct{ Name, Key string }
	var parsed struct {
		Spec struct {
			Containers []struct {
				Args []string
				Env  []struct {
					Name, Value string
					ValueFrom   struct {
						FieldRef                      struct{ FieldPath string }
						SecretKeyRef, ConfigMapKeyRef keyRef
					}
				}
			}
		}
	}
	if err := json.Unmarshal(template, &parsed); err != nil {
		t.Fatal(err)
	}
	env = map[string]string{}
	var secret struct{ Data map[string][]byte }
	for _, v := range parsed.Spec.Containers[0].Env {
		switch from := v.ValueFrom; {
		case from.FieldRef.FieldPath == "metadata.name":
			v.Value = pod
		case from.SecretKeyRef.Name != "":
			if secret.Data == nil {
				k.get(t, namespace, "secret/"+from.SecretKeyRef.Name, &secret)
			}
			v.Value = string(secret.Data[from.SecretKeyRef.Key])
		case from.ConfigMapKeyRef.Name != "":
			v.Value = k.configMap(t, namespace, from.ConfigMapKeyRef.Name)[from.ConfigMapKeyRef.Key]
		}
		env[v.Name] = v.Value
	}
	return parsed.Spec.Containers[0].Args, env
}

func (k apiServer) configMap(t *testing.T, namespace, name string) map[string]string {
	var object struct{ Data map[string]string }
	k.get(t, namespace, "configmap/"+name, &object)
	return object.Data
}

// startContainer runs a server as a container would, but on loopback.
func startContainer(t *testing.T, args []string, env map[string]string) *harness.Server {
	opts := harness.Options{Args: args[1:], Token: env["AUTH_TOKEN"], Isolation: env["SANDHOST_ISOLATION"], OwnPythons: true}
	for name, value := range env {
		opts.Env = append(opts.Env, name+"="+value)
	}
	if args[0] != "serve" {
		t.Fatalf("the container's arguments are %q", args)
	}
	return harness.Start(t, opts)
}

func TestKubernetes(t *testing.T) {
	k := startAPIServer(t)
	for name, test := range map[string]func(*testing.T, apiServer){
		"values": testValues, "bad values": testBadValues, "servers": testChartServers, "agent-sandbox": testAgentSandbox, "keys": testKeys,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, k)
		})
	}
}
