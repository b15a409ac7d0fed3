package namespace_test

import (
	"testing"

	"github.com/sandhost/sandhost/runtimes/drivertest"
	"github.com/sandhost/sandhost/runtimes/namespace"
)

func TestConformance(t *testing.T) { drivertest.Run(t, namespace.Level()) }
