//go:build !linux

package test

import "testing"

func publicWorld(t *testing.T) *world {
	t.Skip("a public address on loopback needs a Linux network namespace")
	return nil
}
