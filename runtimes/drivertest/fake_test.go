package drivertest

import "testing"

func TestTheFakeConforms(t *testing.T) { Run(t, new(Fake).Level()) }

func TestTheFakeWithMemoryConforms(t *testing.T) { Run(t, (&Fake{Memory: true}).Level()) }
