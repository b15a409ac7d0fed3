package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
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

	if crun, err := crunCommand(b, system); err != nil {
		skipped("The same, beside `crun run`", err.Error()).print()
	} else if times, err = interleaveTimed(5, 61, ours.timeCreate(withImage), timeProgram(crun...)); err != nil {
		return err
	} else {
		atMost(1, "The same", times[0], "`crun run` of `bash -c true`", times[1]).print()
	}

	const count, goal = 200, 4e6
	all, err := ours.costOf(func() error {
		return spread(2, count, func(int) error {
			_, err := ours.newSandbox(withImage, "true", "")
			return err
		})
	})
	if each := all.megabytes * 1e6 / count; err == nil {
		row{work: fmt.Sprintf("Memory of each of %d such sandboxes, idle", count), ours: sizeText(each), goal: sizeText(goal), missed: each > goal}.print()
	}
	return err
}

// crunCommand makes a bundle of a flat tar with crun's own default settings, and returns the command that runs it.
func crunCommand(b *bench, tar string) ([]string, error) {
	bundle := filepath.Join(b.dir, "bundle")
	script := `mkdir -p "$0/rootfs" && cd "$0" && tar -xf "$1" -C rootfs && crun spec && cat config.json`
	text, err := exec.Command("sh", "-c", script, bundle, tar).Output()
	if err != nil {
		return nil, fmt.Errorf("crun is not installed, or its bundle cannot be made (%w)", err)
	}
	var spec map[string]any
	if err := json.Unmarshal(text, &spec); err != nil {
		return nil, err
	}
	process := spec["process"].(map[string]any)
	process["terminal"], process["args"] = false, []string{"bash", "-c", "true"}
	text, _ = json.Marshal(spec) // it has just been parsed
	if err := os.WriteFile(filepath.Join(bundle, "config.json"), text, 0o600); err != nil {
		return nil, err
	}
	argv := []string{"crun", "--root", filepath.Join(bundle, "state"), "run", "--bundle", bundle, "bench-" + strconv.Itoa(os.Getpid())}
	_, err = timeProgram(argv...)()
	return argv, err
}
