package local_test

import (
	"testing"

	"github.com/sandhost/sandhost/runtimes/drivertest"
	"github.com/sandhost/sandhost/runtimes/local"
)

func TestConformance(t *testing.T) { drivertest.Run(t, local.Level()) }
