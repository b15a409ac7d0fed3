package guest

// shedCode does nothing, as macOS runs no code from a file that is not signed.
func (*Module) shedCode() {}
