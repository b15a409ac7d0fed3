// Command bench measures a built sandhost beside its baselines, in one run, on
// loopback, and prints the table of docs/performance.md.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

type benchmark struct {
	name string
	run  func(*bench) error
}

// benchmarks is in the order of the table.
func benchmarks() []benchmark {
	return []benchmark{
		{"exec", bashExec},
		{"e2b", e2bCommand},
		{"create", createSandbox},
		{"image", createFromImage},
		{"gvisor-exec", gvisorExec},
		{"gvisor-create", gvisorCreate},
		{"gvisor-fork", gvisorFork},
		{"gvisor-warm", gvisorWarm},
		{"gvisor-idle", gvisorIdle},
		{"gvisor-paused", gvisorPaused},
		{"first-start", firstStart},
		{"idle", idleMemory},
		{"shell", shellExec},
		{"terminal", terminalSocket},
		{"jupyter", jupyterExecute},
		{"spare", firstResult},
		{"transfer", transfers},
		{"download", gatewayDownload},
		{"vsh", virtualShellJobs},
		{"python", virtualPython},
		{"start", serverStart},
		{"polls", longPolls},
		{"namespaces", manyNamespaces},
		{"virtuals", manyVirtuals},
		{"scale", tenTimes},
	}
}

func main() {
	log.SetFlags(0)
	if len(os.Args) == 2 && os.Args[1] == plainMode {
		log.Fatal(servePlain())
	}
	var names []string
	for _, each := range benchmarks() {
		names = append(names, each.name)
	}
	only := flag.String("only", strings.Join(names, ","), "the benchmarks to run")
	tools := flag.String("tools", ".tools", `the folder that "make bench" installs into`)
	flag.Parse()
	if flag.NArg() != 1 {
		log.Fatal("usage: bench [-only NAME,...] [-tools DIR] SANDHOST")
	}
	chosen := strings.Split(*only, ",")
	for _, name := range chosen {
		if !slices.Contains(names, name) {
			log.Fatalf("no benchmark is named %q; there are %s", name, strings.Join(names, ", "))
		}
	}
	binary, err1 := filepath.Abs(flag.Arg(0))
	folder, err2 := filepath.Abs(*tools)
	if err := errors.Join(err1, err2); err != nil {
		log.Fatal(err)
	}

	fmt.Printf("%s/%s, %d cores, %s\n\n", runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), runtime.Version())
	fmt.Println("| Work | Sandhost | Beside | Result | Goal |\n|---|---|---|---|---|")
	var failures []error
	var appendix []string
	for _, each := range benchmarks() {
		if !slices.Contains(chosen, each.name) {
			continue
		}
		b := &bench{binary: binary, tools: folder}
		if err := b.perform(each); err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", each.name, err))
		}
		appendix = append(appendix, b.appendix...)
	}
	for _, text := range appendix {
		fmt.Printf("\n%s\n", text)
	}
	if err := errors.Join(failures...); err != nil {
		log.Fatal(err)
	}
}
