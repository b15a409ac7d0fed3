package jupyter_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

// startWithKernels starts a server that has these kernelspecs, and returns their folder.
func startWithKernels(t *testing.T, specs map[string]J) (*harness.Server, string) {
	t.Helper()
	dir := harness.TempDir(t)
	for name, spec := range specs {
		data, err := json.Marshal(spec)
		if err != nil {
			t.Fatal(err)
		}
		harness.WriteFile(t, filepath.Join(dir, "kernels", name, "kernel.json"), string(data))
	}
	return start(t, "spare = false", "JUPYTER_PATH="+dir), filepath.Join(dir, "kernels")
}

func TestAKernelspecIsFilledInAsJupyterDoes(t *testing.T) {
	server, dir := startWithKernels(t, map[string]J{"filled": {
		"language": "python",
		"argv": []string{
			"{prefix}/bin/python", "-X", "prefix={prefix}", "-X", "dir={resource_dir}", "-X", "other={other} $HOME",
			"-W", "ignore", "-m", "ipykernel_launcher", "-f", "{connection_file}",
		},
		"env": J{"PATH": "/extra:$PATH", "MINE": "${HOME}/a $HOME/b", "LEFT": "$$HOME $ ${UNSET} $HOMELESS $AUTH_TOKEN"},
	}, "bare": {
		"language": "python", "argv": []string{"python", "-m", "ipykernel_launcher", "-f", "{connection_file}"}, "env": J{"PATH": "/nowhere"},
	}})
	path := session{server, "plain"}.run(t, "import os; print(os.environ['PATH'], end='')").OK().Text("data.outputs.0.text")
	s := session{server, "filled"}
	s.prints(t, "import os, sys; x = sys._xoptions; print(x['prefix'] == sys.prefix, x['dir'], x['other'])",
		"True "+filepath.Join(dir, "filled")+" {other} $HOME\n", J{"kernel_name": "filled"})
	s.prints(t, "for name in 'PATH', 'MINE', 'LEFT': print(os.environ[name])",
		"/extra:"+path+"\n"+server.Home+"/a "+server.Home+"/b\n$HOME $ ${UNSET} $HOMELESS $AUTH_TOKEN\n")
	session{server, "bare"}.prints(t, "print(1)", "1\n", J{"kernel_name": "bare"})
}

func TestAKernelThatSpeaksOnlyTCP(t *testing.T) {
	harness.NeedPython(t, "")
	version := strings.TrimSpace(harness.ReadFile(t, harness.Tools("data", "python", "default")))
	if _, err := os.Stat(harness.Tools("data", "python", version, "bin", "deno")); err != nil {
		harness.Missing(t, "the package deno in the default Python")
	}
	server, _ := startWithKernels(t, map[string]J{"deno": {
		"language": "typescript", "argv": []string{"deno", "jupyter", "--kernel", "--conn", "{connection_file}"},
		"env": J{"NO_COLOR": "1", "DENO_NO_UPDATE_CHECK": "1"},
	}})
	// Deno may say that a cell has ended before it sends the output, which then comes with a later reply.
	shows := func(s session, code, want string) {
		t.Helper()
		reply := s.run(t, code, J{"kernel_name": "deno"}).OK(J{"status": "ok"})
		harness.Eventually(t, "Deno has shown "+want, func() bool {
			shown := strings.Contains(fmt.Sprint(reply.At("data.outputs"), reply.At("data.late_outputs")), want)
			reply = s.run(t, "undefined").OK()
			return shown
		})
	}
	s := session{server, "deno"}
	shows(s, "const n: number = 6; console.log(n * 7)", "text:42\n")
	shows(session{server, "another"}, "console.log(typeof n)", "text:undefined\n")
	shows(s, "n + 1", "text/plain:7")
	s.run(t, "throw new RangeError('far')").OK(J{"status": "error", "outputs.0.ename": "RangeError"})
	server.Post(t, "/v1/code/execute", J{"language": "typescript", "code": "if (n !== 6) throw n", "session_id": s.id}).OK(J{"status": "ok"})
}
