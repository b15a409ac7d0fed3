package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	"github.com/sandhost/sandhost"
	"github.com/sandhost/sandhost/host/config"
)

func initCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "init", Short: "Write a sandbox.toml that shows every key", Args: exactly(0)}
	name := cmd.Flags().String("config", config.DefaultFile, "write `FILE`; - is stdout")
	cmd.RunE = func(*cobra.Command, []string) error { return initConfig(*name) }
	return cmd
}

func initConfig(name string) error {
	if name == "-" {
		_, err := fmt.Print(sandhost.ReferenceConfig())
		return err
	}
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf(`%s exists, and is left as it is; "sandhost init --config -" prints a new one`, name)
	} else if err != nil {
		return err
	}
	_, err = file.WriteString(sandhost.ReferenceConfig())
	if err = errors.Join(err, file.Close()); err != nil {
		return errors.Join(err, os.Remove(name)) // half a file would stop the next try
	}
	fmt.Printf("Wrote %s, with every key commented out. After a change, \"sandhost check\" finds mistakes.\n", name)
	return nil
}
