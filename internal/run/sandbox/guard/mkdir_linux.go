package guard

import (
	"bytes"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// privateMode is the mode with which Chromium makes its directories. No other is handed over.
const privateMode = 0o700

// amd64Mkdir is a call that the other architectures lack.
const amd64Mkdir = 83

// makeDirectory lets the supervisor make a directory that it wants to mount over.
// It confines nothing, so the kernel may carry out every other call.
func (c *Calls) makeDirectory(made call, instead func(path string) bool) {
	address := made.args[0]
	if made.number == unix.SYS_MKDIRAT {
		address = made.args[1]
	}
	if path, err := readPath(int(made.thread), address); err == nil && instead(path) {
		c.finish(made, nil)
		return
	}
	c.proceed(made)
}

// readPath reads page by page, since the one after the path's end may not be mapped.
func readPath(thread int, address uint64) (string, error) {
	var path []byte
	for page := uint64(os.Getpagesize()); len(path) < unix.PathMax; {
		at := address + uint64(len(path))
		chunk, err := readMemory(thread, at, int(page-at%page))
		if err != nil {
			return "", err
		}
		chunk, _, ended := bytes.Cut(chunk, []byte{0})
		if path = append(path, chunk...); ended {
			return string(path), nil
		}
	}
	return "", unix.ENAMETOOLONG
}

func mkdirRules(policy Policy) block {
	if policy.MakeDirectory == nil {
		return nil
	}
	private := when(delegate, privateMode)
	rules := when(byArgument(2, private, allow), unix.SYS_MKDIRAT)
	if runtime.GOARCH == "amd64" {
		rules = append(rules, when(byArgument(1, private, allow), amd64Mkdir)...)
	}
	return rules
}
