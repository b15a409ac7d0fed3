package main

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// usableKernels names the kernels that can run, and the default one whether or not it can.
func usableKernels(t *pdk.Task) (names []string, standard string, err error) {
	list, err := pdk.Do(t, abi.RuntimeList, abi.RuntimeArgs{Family: abi.FamilyKernel})
	names = []string{}
	for _, r := range list.Runtimes {
		if r.Problem == "" {
			names = append(names, r.Name)
		}
		if r.Default {
			standard = r.Name
		}
	}
	return names, cmp.Or(standard, "python3"), err
}

// findKernel finds a kernel by name, or the default one. A missing one is the
// client's mistake only where it named one, and could have chosen another.
func findKernel(t *pdk.Task, name string) (abi.Runtime, error) {
	r, err := pdk.Do(t, abi.RuntimeFind, abi.RuntimeArgs{Family: abi.FamilyKernel, Runtime: name})
	if abi.CodeOf(err) != abi.CodeUnavailable || name == "" || name == "python3" {
		return r, err
	}
	names, _, listErr := usableKernels(t)
	switch {
	case listErr != nil:
		return r, err
	case len(names) == 0 && !isKernel(t, name):
		// What is wrong with the default comes with the advice that applies.
		_, fix := pdk.Do(t, abi.RuntimeFind, abi.RuntimeArgs{Family: abi.FamilyKernel})
		return r, cmp.Or(fix, err)
	case slices.ContainsFunc(names, func(name string) bool { return !strings.Contains(err.Error(), name) }):
		return r, pdk.Invalid("kernel_name", "%v; the kernels are: %s", err, strings.Join(names, ", "))
	}
	return r, pdk.Invalid("kernel_name", "%v", err)
}

// isKernel reports whether there is a kernel of that name, even one that cannot run.
func isKernel(t *pdk.Task, name string) bool {
	list, _ := pdk.Do(t, abi.RuntimeList, abi.RuntimeArgs{Family: abi.FamilyKernel}) // a failure lists none
	return slices.ContainsFunc(list.Runtimes, func(r abi.Runtime) bool { return strings.EqualFold(r.Name, name) })
}

// identity is equal for runtimes that start the same kernel, as python3 and one python3.X do.
func identity(r abi.Runtime) string {
	name := r.Name
	if i := strings.LastIndexByte(r.Version, '.'); name == "python3" && i > 0 {
		name = "python" + r.Version[:i]
	}
	return name + " " + strings.Join(r.Command, " ")
}

type serviceInfo struct {
	DefaultKernel    string   `json:"default_kernel"`
	AvailableKernels []string `json:"available_kernels"`
	ActiveSessions   int      `json:"active_sessions"`
	SessionTimeout   int64    `json:"session_timeout_seconds"`
	MaxSessions      int      `json:"max_sessions"`
	Description      string   `json:"description"`
	KernelDetection  string   `json:"kernel_detection"`
	SpareReady       bool     `json:"spare_ready"`
}

func info(t *pdk.Task, _ struct{}) (serviceInfo, error) {
	names, standard, err := usableKernels(t)
	if err != nil {
		return serviceInfo{}, err
	}
	spare, err := peekSpare(t)
	ready := err == nil && spare.State.Kernel != nil
	sessions, err := pdk.Do(t, abi.SessionList, abi.KindArgs{})
	return serviceInfo{
		DefaultKernel: standard, AvailableKernels: names, ActiveSessions: len(sessions.Sessions),
		SessionTimeout: settings.IdleTimeout / 1000, MaxSessions: settings.MaxSessions, SpareReady: ready,
		Description:     "Runs code in Jupyter kernels, which keep their variables within a session",
		KernelDetection: "Each installed Python that has ipykernel, and each kernelspec in Jupyter's data folders",
	}, err
}
