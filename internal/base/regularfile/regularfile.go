// Package regularfile reads a file that a config or a Mission names, which may turn
// out to be a pipe, a device or huge.
package regularfile

import (
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
)

// ErrNotRegular is for a directory, a pipe or a device.
var ErrNotRegular = errors.New("not a regular file")

// Read returns at most limit bytes from the start of a regular file.
func Read(path string, limit int64) ([]byte, error) { return read(os.OpenFile, path, limit) }

// ReadIn is Read for a path that cannot lead out of root.
func ReadIn(root *os.Root, path string, limit int64) ([]byte, error) {
	return read(root.OpenFile, path, limit)
}

func read(open func(string, int, os.FileMode) (*os.File, error), path string, limit int64) ([]byte, error) {
	// Without O_NONBLOCK, opening a pipe would wait for a writer.
	file, err := open(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is %w", path, ErrNotRegular)
	}
	return io.ReadAll(io.LimitReader(file, limit))
}
