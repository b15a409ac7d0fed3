package catalog

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestProbesRunNothingOfAWorkspace(t *testing.T) {
	shared, outside := realPath(t.TempDir()), realPath(t.TempDir())
	ran := filepath.Join(outside, "ran")
	write := func(name, text string) {
		if err := os.WriteFile(name, []byte(text), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	write(shared+"/program", "#!/bin/sh\n: >"+ran)
	for _, module := range []string{"json", "sitecustomize"} {
		write(shared+"/"+module+".py", "open('"+ran+"', 'w')")
	}
	if output, err := exec.Command(need(t, "python3"), "-m", "venv", "--without-pip", outside+"/env").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	write(glob(outside, "env/lib/*/site-packages")[0]+"/editable.pth", shared+"\n")
	for _, name := range []string{"bash", "node", "npm", "python3.11"} {
		if err := os.Symlink(shared+"/program", outside+"/"+name); err != nil {
			t.Fatal(err)
		}
	}
	c := New(Options{
		Env:      []string{"HOME=" + outside, "PATH=" + shared + ":" + outside + ":" + outside + "/env/bin", "PYTHONPATH=/nowhere:" + shared},
		Writable: func(path string) bool { return strings.HasPrefix(realPath(path), shared) },
	})
	c.Doctor(t.Context())
	if _, err := os.Stat(ran); err == nil {
		t.Error("the host ran code from the workspace")
	}
	if _, err := c.Find(t.Context(), Bash, ""); err == nil || !strings.Contains(err.Error(), "in the workspace") {
		t.Errorf("bash gave %v", err)
	}
	if r, err := c.Find(t.Context(), Python, ""); err != nil || !strings.HasPrefix(r.Command[0], outside+"/env/bin/") {
		t.Errorf("the Python outside the workspace is %v, %v", r.Command, err)
	}
}
