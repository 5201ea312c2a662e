//go:build !linux

package relay

import "os"

func enlarge(*os.File) {}

// Protect does nothing on this system.
func Protect() error { return nil }
