package drivertest

import "testing"

func TestTheFakeConforms(t *testing.T) { Run(t, new(Fake).Level()) }
