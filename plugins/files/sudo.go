package main

import (
	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// elevate makes the task root, if the request asks for sudo. A sandbox
// without an image has no root, and its one user then tries all the same.
func elevate(t *pdk.Task, sudo bool) error {
	if !sudo {
		return nil
	}
	_, err := pdk.Do(t, abi.TaskUser, abi.UserArgs{User: "0"})
	if abi.CodeOf(err) == abi.CodeInvalid {
		return nil
	}
	return err
}
