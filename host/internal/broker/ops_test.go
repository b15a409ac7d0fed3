package broker_test

import (
	"github.com/sandhost/sandhost/host/internal/broker"
	"github.com/sandhost/sandhost/host/internal/broker/ops"
)

func init() { broker.AllOperations = ops.Table() }
