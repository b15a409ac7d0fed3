package main

import (
	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/runtimes/gvisor"
	"github.com/sandhost/sandhost/runtimes/local"
	"github.com/sandhost/sandhost/runtimes/namespace"
	"github.com/sandhost/sandhost/runtimes/virtual"
)

// levels lists the isolation levels, a line for each driver. The default is the first that can be.
func levels() runtimes.Levels {
	return runtimes.Levels{
		namespace.Level(),
		gvisor.Level(),
		virtual.Level(),
		local.Level(),
	}
}
