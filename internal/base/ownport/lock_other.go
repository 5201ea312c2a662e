//go:build !linux

package ownport

// hold has nobody to tell, since only Linux has the sandbox that reaches the host's ports.
func hold(string, uint16) error { return nil }

// Held cannot tell on this system, and so reports true.
func Held(string, uint16) bool { return true }
