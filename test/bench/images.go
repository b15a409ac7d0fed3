package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

// createFromImage measures sandboxes of the small Debian that tools/images.sh makes.
func createFromImage(b *bench) error {
	const work, withImage = "Create a sandbox from a stored image and run `true`", `{"image":"debian"}`
	system := filepath.Join(b.tools, "images", "debian.tar")
	tar, err := os.ReadFile(system)
	if err != nil {
		skipped(work, "tools/images.sh has not run; it needs root").print()
		return nil
	}
	ours, err := b.sandhost("namespace", "")
	if err != nil {
		skipped(work, err.Error()).print()
		return nil
	}
	if err := ours.call(context.Background(), http.MethodPost, "/v1/images/import?name=debian", string(tar), nil); err != nil {
		return err
	}
	times, err := interleaveTimed(5, 61, ours.timeCreate(withImage), ours.timeCreate("{}"))
	if err != nil {
		return err
	}
	atMost(1.5, work, times[0], "With no image", times[1]).print()

	if crun, err := timeCrun(b, system); err != nil {
		skipped("The same, beside `crun run`", err.Error()).print()
	} else if times, err = interleaveTimed(5, 61, ours.timeCreate(withImage), crun); err != nil {
		return err
	} else {
		atMost(1, "The same", times[0], "`crun run` of `bash -c true`", times[1]).print()
	}

	const count, goal = 200, 4e6
	all, err := ours.costOf(func() error {
		return spread(2, count, func(int) error {
			_, err := ours.newSandbox(withImage, "true")
			return err
		})
	})
	if each := all.megabytes * 1e6 / count; err == nil {
		row{work: fmt.Sprintf("Memory of each of %d such sandboxes, idle", count), ours: sizeText(each), goal: sizeText(goal), missed: each > goal}.print()
	}
	return err
}

// crunLoop makes a bundle of a flat tar, with crun's default settings, and runs it for each line of input.
// crun refuses a machine that has both versions of cgroups, so version 2 is then hidden from it.
const crunLoop = `
umount /sys/fs/cgroup/unified 2>/dev/null
mkdir -p "$0/rootfs" && cd "$0" && tar -xf "$1" -C rootfs && crun spec || exit
sed -i 's/"terminal": true/"terminal": false/; s/"sh"/"bash", "-c", "true"/' config.json
while read -r _; do crun --root "$0/state" run "bench-$$" </dev/null >&2; echo $?; done
`

// timeCrun returns a side that times "crun run".
func timeCrun(b *bench, tar string) (func() (time.Duration, error), error) {
	loop := exec.Command("unshare", "--mount", "sh", "-c", crunLoop, filepath.Join(b.dir, "bundle"), tar)
	loop.Stderr = os.Stderr
	input, _ := loop.StdinPipe()   // these fail only once it has started
	output, _ := loop.StdoutPipe() // likewise
	if err := loop.Start(); err != nil {
		return nil, err
	}
	b.later(func() { _, _ = input.Close(), loop.Wait() })
	codes := bufio.NewScanner(output)
	side := func() (time.Duration, error) {
		defer time.Sleep(teardownTime)
		began := time.Now()
		if _, err := fmt.Fprintln(input); err != nil || !codes.Scan() || codes.Text() != "0" {
			return 0, errors.New("crun does not run; it needs root")
		}
		return time.Since(began), nil
	}
	_, err := side()
	return side, err
}
