package process

// widenPipe does nothing, as macOS sizes its pipes by itself.
func widenPipe(uintptr) {}
