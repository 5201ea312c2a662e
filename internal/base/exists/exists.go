// Package exists asks whether a path names anything. A path that cannot be reached names nothing.
package exists

import "os"

// Entry counts a symbolic link, wherever it leads.
func Entry(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// Target follows symbolic links.
func Target(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
