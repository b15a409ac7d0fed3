package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"strings"

	"github.com/sandhost/sandhost/host"
	"github.com/sandhost/sandhost/runtimes/catalog"
)

func setup(ctx context.Context, flags *flag.FlagSet, args []string) error {
	f := configFlags(flags)
	opts := catalog.SetupOptions{Progress: os.Stderr}
	flags.Func("python", "set up Python `VERSION`; may be repeated (default: python3, and 3.10 to 3.12 where installed)", func(v string) error {
		opts.Versions = append(opts.Versions, strings.Split(v, ",")...)
		return nil
	})
	flags.Func("with", "also install the pip `PACKAGE`; may be repeated", func(p string) error {
		opts.Packages = append(opts.Packages, p)
		return nil
	})
	cfg, err := loadConfig(flags, f, args)
	if err != nil {
		return err
	}
	return host.Setup(ctx, cfg, opts)
}

func doctor(ctx context.Context, flags *flag.FlagSet, args []string) error {
	cfg, err := loadConfig(flags, configFlags(flags), args)
	if err != nil {
		return err
	}
	defer enterScope(ctx, cfg, newLogger(cfg.Server))()
	var missing []string
	for _, finding := range host.Doctor(ctx, cfg) {
		mark := "ok"
		if !finding.OK {
			mark, missing = "MISSING", append(missing, finding.Name)
		} else if finding.Absent {
			mark = "absent"
		}
		fmt.Printf("%-8s %-20s %s\n", mark, finding.Name, finding.Detail)
		if finding.Fix != "" {
			fmt.Printf("%29s -> %s\n", "", finding.Fix)
		}
	}
	if len(missing) > 0 {
		return fmt.Errorf("missing: %s; what does not need these still works", strings.Join(missing, ", "))
	}
	return nil
}
