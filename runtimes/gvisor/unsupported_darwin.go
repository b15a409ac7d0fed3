package gvisor

import (
	"context"
	"errors"

	"github.com/sandhost/sandhost/runtimes"
)

func openDriver(context.Context, runtimes.Settings) (runtimes.Driver, error) {
	return nil, errors.New(`isolation "gvisor" works only on Linux; choose --isolation virtual or --isolation none`)
}
