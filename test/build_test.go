package test

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"testing"
)

// binaryVariable hands the built binary to a test that runs in a namespace.
const binaryVariable = "EGRESS_PEP_TEST_BINARY"

// buildDir holds the programs that the tests build. TestMain removes it.
var buildDir string

var underRace = func() bool {
	info, _ := debug.ReadBuildInfo()
	return slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}()

var makeBuildDir = sync.OnceValue(func() (err error) {
	// The test cache knows only the files that this process looks at.
	_ = filepath.WalkDir("..", func(path string, entry fs.DirEntry, _ error) error {
		if entry != nil && entry.Name() == ".git" {
			return fs.SkipDir
		}
		_, _ = os.Stat(path)
		return nil
	})
	if buildDir, err = os.MkdirTemp("", "egress-pep-build-"); err != nil {
		return err
	}
	return os.Chmod(buildDir, 0o755)
})

// goBuild builds a program into buildDir. The flags end with its package, as seen from dir.
func goBuild(dir, name string, race bool, flags ...string) (string, error) {
	if err := makeBuildDir(); err != nil {
		return "", err
	}
	path := filepath.Join(buildDir, name)
	build := exec.Command("go", append([]string{"build", "-o", path, "-ldflags=-w", fmt.Sprint("-race=", race)}, flags...)...)
	build.Dir = dir
	if underRace && !race {
		// The detector needs cgo. Without it, this build finds its packages in the cache of CI's other stages.
		build.Env = append(os.Environ(), "CGO_ENABLED=0")
	}
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w: %s", err, output)
	}
	return path, nil
}

var (
	buildProduct     = sync.OnceValues(func() (string, error) { return goBuild(".", "egress-pep", underRace, "../cmd/egress-pep") })
	buildWithoutRace = sync.OnceValues(func() (string, error) { return goBuild(".", "plain/egress-pep", false, "../cmd/egress-pep") })
)

func built(t *testing.T, build func() (string, error)) string {
	t.Helper()
	skipIfShort(t)
	path, err := build()
	must(t, err)
	return path
}

// binary is the product, with the race detector if the tests have it.
func binary(t *testing.T) string {
	t.Helper()
	if given := os.Getenv(binaryVariable); given != "" {
		return given
	}
	return built(t, buildProduct)
}

// binaryFor leaves the race detector out of the commands that open no gateway. The tests
// run thousands of those, and the detector makes each five times as slow.
func binaryFor(t *testing.T, args []string) string {
	t.Helper()
	opensNoGateway := len(args) > 0 && slices.Contains(words("admin approvals audit ca mission registry schema scope"), args[0])
	if underRace && opensNoGateway && os.Getenv(binaryVariable) == "" {
		return built(t, buildWithoutRace)
	}
	return binary(t)
}

func skipIfShort(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("it runs the binary")
	}
}

// skipUnderRace is for a test whose time goes to a real agent, browser, SDK or package
// manager. Other tests send the gateway the same requests, and many more at once.
func skipUnderRace(t *testing.T) {
	t.Helper()
	if underRace {
		t.Skip("its client is slow, so it runs only without the race detector")
	}
}
