package jupyter_test

import (
	"os/exec"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func TestUnixSocketsAreKeptForKernelsThatHaveThem(t *testing.T) {
	harness.NeedPython(t, "")
	// Each is ipykernel under another name, which notes its transport before it starts.
	spec := func(name, quirk string) J {
		return J{"language": "python", "argv": []string{"python", "-c", `
import json, runpy, sys, time
transport = json.load(open(sys.argv[2]))["transport"]
open("` + name + `.starts", "a").write(transport + " ")
` + quirk + `
runpy.run_module("ipykernel_launcher", run_name="__main__")`, "-f", "{connection_file}"}}
	}
	server, _ := startWithKernels(t, map[string]J{
		"both":  spec("both", ""),
		"slow":  spec("slow", "time.sleep(6)"),
		"ends":  spec("ends", `assert transport == "tcp"`),
		"hangs": spec("hangs", `if transport == "ipc": time.sleep(600)`),
	})
	for name, want := range map[string]string{"both": "ipc", "slow": "ipc", "ends": "tcp", "hangs": "tcp"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			starts := "'" + name + ".starts'"
			session{server, name}.prints(t, "open("+starts+", 'w').close(); print(get_ipython().kernel.parent.transport)", want+"\n", J{"kernel_name": name})
			session{server, name + "2"}.prints(t, "print(open("+starts+").read())", want+" \n", J{"kernel_name": name})
		})
	}
}

func TestIRkernelHasUnixSockets(t *testing.T) {
	if err := exec.Command("R", "--slave", "-e", "library(IRkernel)").Run(); err != nil {
		harness.Missing(t, "R with IRkernel: %v", err)
	}
	server, _ := startWithKernels(t, map[string]J{"ir": {"language": "R", "argv": []string{"R", "--slave", "-e", "IRkernel::main()", "--args", "{connection_file}"}}})
	session{server, "r"}.prints(t, "cat(jsonlite::fromJSON(commandArgs(TRUE)[[1]])$transport)", "ipc", J{"kernel_name": "ir"})
}
