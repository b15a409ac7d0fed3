package catalog

import (
	"cmp"
	"fmt"
)

// packageManagers gives each one's command to install a package, and its names for packages that are not named as their program.
var packageManagers = []struct {
	program, install string
	names            map[string]string
}{
	{"apt-get", "apt-get update && apt-get install -y", map[string]string{"node": "nodejs", "ipykernel": "python3-ipykernel"}},
	{"apk", "apk add", map[string]string{"node": "nodejs", "ipykernel": "py3-ipykernel"}},
	{"dnf", "dnf install -y", map[string]string{"node": "nodejs", "ipykernel": "python3-ipykernel"}},
}

// advice says how to get a program, with the command of the sandbox's own package manager if it has one.
func (s ownSystem) advice(program string) string {
	for _, manager := range packageManagers {
		if s.LookPath(manager.program) != "" {
			return fmt.Sprintf("run %q as root in it, or use an image that has it", manager.install+" "+cmp.Or(manager.names[program], program))
		}
	}
	return s.Missing
}

// kernelAdvice says how to get ipykernel for a Python.
func (s ownSystem) kernelAdvice(in interpreter) string {
	if s.hasModule(in, "pip") {
		return `run "python3 -m pip install ipykernel" in it, or use an image that has it`
	}
	return s.advice("ipykernel")
}
