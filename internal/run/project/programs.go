package project

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/egress-pep/egress-pep/internal/base/lazy"
)

const (
	programWait    = 20 * time.Second
	maxAnswerBytes = 16 << 10
)

var scriptSetting = lazy.Regexp(`(?i)^(p?npm|yarn|corepack)_`)

// programs runs the user's own clients where the repository has no say: in an
// empty directory, and with nothing in the environment that leads into it.
type programs struct {
	repository string
	dir        string
	path       []string
	env        []string
}

// newPrograms makes a directory, which the caller removes.
func newPrograms(repository string) (*programs, error) {
	p := &programs{repository: repository, path: pathOutside(repository)}
	parent := os.TempDir()
	if !filepath.IsAbs(parent) || Contains(repository, parent) {
		parent = "/tmp"
	}
	var err error
	if p.dir, err = os.MkdirTemp(parent, "egress-pep-init-"); err != nil {
		return nil, fmt.Errorf("%w; set TMPDIR to a directory that you can write to", err)
	}
	// Of a repeated variable, the last counts.
	p.env = append(slices.DeleteFunc(os.Environ(), p.comesFromProject),
		"PATH="+strings.Join(p.path, string(filepath.ListSeparator)),
		"GOTOOLCHAIN=local", "GOWORK=off", "npm_config_update_notifier=false")
	return p, nil
}

func (p *programs) comesFromProject(variable string) bool {
	name, value, _ := strings.Cut(variable, "=")
	switch {
	case slices.Contains([]string{"VIRTUAL_ENV", "NODE_OPTIONS", "GOFLAGS"}, name):
		return true
	case scriptSetting().MatchString(name) && os.Getenv("npm_execpath") != "":
		// npm run and npx export the project's .npmrc, as Yarn and corepack do its .env files.
		return true
	}
	return slices.ContainsFunc(filepath.SplitList(value), func(path string) bool {
		return filepath.IsAbs(path) && Contains(p.repository, path)
	})
}

func (p *programs) find(name string) (string, error) {
	for _, dir := range p.path {
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil && !Contains(p.repository, path) {
			return path, nil
		}
	}
	return "", errors.New(name + " is not installed outside the repository")
}

// with returns the same programs with more variables, each as NAME=VALUE.
func (p *programs) with(variables ...string) *programs {
	changed := *p
	changed.env = slices.Concat(p.env, variables)
	return &changed
}

// ask returns what a program prints. Its errors hold none of that, which may
// have a password in it.
func (p *programs) ask(ctx context.Context, name string, args ...string) (string, error) {
	path, err := p.find(name)
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(ctx, programWait)
	defer cancel()
	var answer boundedText
	command := exec.CommandContext(ctx, path, args...)
	command.Dir, command.Env, command.Stdout, command.WaitDelay = p.dir, p.env, &answer, time.Second
	if command.Run() != nil {
		return "", errors.New(name + " gave no answer")
	}
	return strings.TrimSpace(string(answer)), nil
}

type boundedText []byte

func (b *boundedText) Write(p []byte) (int, error) {
	if len(*b)+len(p) > maxAnswerBytes {
		return 0, io.ErrShortWrite
	}
	*b = append(*b, p...)
	return len(p), nil
}

// FindProgram looks a program up on the PATH, less the directories that are in the repository.
func FindProgram(repository, name string) (string, error) {
	return (&programs{repository: repository, path: pathOutside(repository)}).find(name)
}

func pathOutside(repository string) []string {
	venv := os.Getenv("VIRTUAL_ENV")
	return slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), func(dir string) bool {
		return !filepath.IsAbs(dir) || Contains(repository, dir) || (venv != "" && Contains(resolved(venv), dir))
	})
}
