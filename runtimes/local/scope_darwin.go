package local

import "context"

// EnterScope does nothing on macOS.
func EnterScope(context.Context) (release func(), err error) { return func() {}, nil }
