package main

import (
	"fmt"
	"os"
	"path/filepath"
	"time"
)

// firstStart times a server that has no compiled plugin yet, up to its first
// command's reply, and counts the modules that it has compiled by then.
func firstStart(b *bench) error {
	cache := filepath.Join(b.dir, "cache")
	began := time.Now()
	ours, err := b.sandhost("none", fmt.Sprintf("[server]\ncache_dir = %q\n", cache))
	if err == nil {
		err = ours.echo()
	}
	if err != nil {
		return err
	}
	took := time.Since(began)
	modules, err := os.ReadDir(filepath.Join(cache, "modules"))
	row{
		work: "The very first start to first command, with no cache", ours: timeText(took),
		result: fmt.Sprintf("%d plugin compiled", len(modules)), goal: "only the one", missed: len(modules) != 1,
	}.print()
	return err
}
