//go:build !linux

package ownport

// reserve does nothing, since only Linux has the sandbox that reaches the host's ports.
func reserve(string, uint16) error { return nil }

// IsReserved cannot tell on this system, and so reports true.
func IsReserved(string, uint16) bool { return true }
