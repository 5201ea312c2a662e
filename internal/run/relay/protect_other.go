//go:build !linux

package relay

// Protect does nothing on this system.
func Protect() error { return nil }
