package gvisor_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/sandhost/sandhost/runtimes/drivertest"
	"github.com/sandhost/sandhost/runtimes/gvisor"
)

// TestMain puts the runsc of "make runsc" first on PATH.
func TestMain(m *testing.M) {
	tools, err := filepath.Abs("../../.tools/bin")
	if err == nil {
		err = os.Setenv("PATH", tools+":"+os.Getenv("PATH"))
	}
	if err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

func TestConformance(t *testing.T) { drivertest.Run(t, gvisor.Level()) }
