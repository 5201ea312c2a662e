package main

import (
	"context"
	"io"
	"os"
	"os/user"
	"strconv"

	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
	"github.com/egress-pep/egress-pep/internal/run/local"
	"github.com/egress-pep/egress-pep/permits"
)

// app is what every command shares: where it reads and prints, and what it acts on.
type app struct {
	output
	stdin  *os.File
	local  *local.Setup
	server serverFlags
}

// opener is one of local.Setup's ways to open an Authority.
type opener func(context.Context, func(*permits.Authority) error) error

// readFile reads a YAML file, or standard input for "-".
func (a *app) readFile(path string) ([]byte, error) {
	if path == "-" {
		return io.ReadAll(io.LimitReader(a.stdin, yamlfile.MaxBytes+1))
	}
	return yamlfile.Read(path)
}

// actor names the person at the keyboard, for the record.
func actor() string {
	if current, err := user.Current(); err == nil && current.Username != "" {
		return current.Username
	}
	return "uid " + strconv.Itoa(os.Getuid())
}

// readSmallFile takes a pipe too, as a flag may name one with <(...).
func readSmallFile(path string) ([]byte, error) {
	const mostBytes = 4 << 20
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, mostBytes))
}
