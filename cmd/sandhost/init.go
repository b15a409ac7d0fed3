package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"

	"github.com/sandhost/sandhost"
	"github.com/sandhost/sandhost/host/config"
)

func initConfig(_ context.Context, flags *flag.FlagSet, args []string) error {
	name := flags.String("config", config.DefaultFile, "write `FILE`; - is stdout")
	if _, err := parse(flags, args, 0); err != nil {
		return err
	}
	if *name == "-" {
		_, err := fmt.Print(sandhost.ReferenceConfig())
		return err
	}
	file, err := os.OpenFile(*name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf(`%s exists, and is left as it is; "sandhost init --config -" prints a new one`, *name)
	} else if err != nil {
		return err
	}
	_, err = file.WriteString(sandhost.ReferenceConfig())
	if err = errors.Join(err, file.Close()); err != nil {
		return errors.Join(err, os.Remove(*name)) // half a file would stop the next try
	}
	fmt.Printf("Wrote %s, with every key commented out. After a change, \"sandhost check\" finds mistakes.\n", *name)
	return nil
}
