// Command bench measures a built sandhost beside its baselines, in one run, on
// loopback. Its argument is the binary.
package main

import (
	"fmt"
	"log"
	"os"
	"runtime"
)

// row is one comparison, with the figure that it is to reach.
type row struct {
	work, ours, baseline, result, goal string
	met                                bool
}

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: bench SANDHOST")
	}
	if os.Args[1] == plainMode {
		log.Fatal(servePlain())
	}
	if err := run(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func run(binary string) error {
	dir, err := os.MkdirTemp("", "sandhost-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	ours, err := start(dir, binary, "serve", "--isolation", "none", "--listen", "127.0.0.1:0", "--data-dir", dir)
	if err != nil {
		return err
	}
	defer ours.stop()
	self, err := os.Executable()
	if err != nil {
		return err
	}
	plain, err := start(dir, self, plainMode)
	if err != nil {
		return err
	}
	defer plain.stop()

	fmt.Printf("%s/%s, %d cores, %s\n\n", runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), runtime.Version())
	fmt.Println("| Work | Sandhost | Plain Go handler | Result | Goal |\n|---|---|---|---|---|")
	for _, measure := range []func(ours, plain *server) (row, error){execLatency, execRate, longPolls} {
		r, err := measure(ours, plain)
		if err != nil {
			return err
		}
		if !r.met {
			r.goal += " (missed)"
		}
		fmt.Printf("| %s | %s | %s | %s | %s |\n", r.work, r.ours, r.baseline, r.result, r.goal)
	}
	return nil
}
