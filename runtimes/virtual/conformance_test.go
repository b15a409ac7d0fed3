package virtual_test

import (
	"testing"

	"github.com/sandhost/sandhost/runtimes/drivertest"
	"github.com/sandhost/sandhost/runtimes/virtual"
)

func TestConformance(t *testing.T) { drivertest.Run(t, virtual.Level()) }
