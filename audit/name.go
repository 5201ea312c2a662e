package audit

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"

	"github.com/egress-pep/egress-pep/internal/base/keyfile"
)

// The name's file is beside the records, so that a copy of the log includes it. It needs
// no protection: under another name, the log does not match the checkpoint.
const (
	nameFileName = "name"
	maxNameBytes = 64
)

// Name returns the name that [EnsureName] gave the log in dir, or "".
func Name(dir string) (string, error) {
	path := filepath.Join(dir, nameFileName)
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxNameBytes+2))
	name := strings.TrimSuffix(string(content), "\n")
	if err != nil || name == "" || len(name) > maxNameBytes || plainName(name) != name {
		return "", fmt.Errorf("%s does not hold a log's name; restore it, as `egress-pep audit checkpoints` lists it", path)
	}
	return name, nil
}

// EnsureName returns a name for [Options] that no other log has. It is made on first
// use, from the host name, and does not change with it.
func EnsureName(dir string) (string, error) {
	if name, err := Name(dir); name != "" || err != nil {
		return name, err
	}
	_, err := keyfile.LoadOrCreate(filepath.Join(dir, nameFileName), func() ([]byte, error) {
		host, _ := os.Hostname() // the random part alone is unique
		host, _, _ = strings.Cut(host, ".")
		name := fmt.Sprintf("%.40s-%.10s\n", plainName(host), strings.ToLower(rand.Text()))
		return []byte(strings.TrimLeft(name, "-")), nil
	})
	if err != nil {
		return "", err
	}
	return Name(dir)
}

func plainName(text string) string {
	return regexp.MustCompile(`[^\w.-]`).ReplaceAllString(text, "")
}
