package main

import (
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"testing"

	"github.com/sandhost/sandhost"
	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/runtimes/virtual"
)

// Package config checks the other defaults. These belong to a driver.
func TestReferenceShowsTheDefaultsOfTheVirtualShell(t *testing.T) {
	file := filepath.Join(t.TempDir(), config.DefaultFile)
	uncommented := regexp.MustCompile(`(?m)^#(\S)`).ReplaceAllString(sandhost.ReferenceConfig(), "$1")
	if err := os.WriteFile(file, []byte(uncommented), 0o644); err != nil {
		t.Fatal(err)
	}
	cfg, err := config.Load(levels(), config.Flags{File: file}, []string{"HOME=/home/u"})
	if err != nil {
		t.Fatal(err)
	}
	shown, actual := virtual.ShellOptions(cfg.ShellSettings()).Limits, virtual.ShellOptions(runtimes.ShellSettings{}).Limits.WithDefaults()
	if !reflect.DeepEqual(shown, actual) {
		t.Errorf("%s shows %+v, and the defaults are %+v", config.DefaultFile, shown, actual)
	}
}
