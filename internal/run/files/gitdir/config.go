package gitdir

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/lazy"
	"github.com/egress-pep/egress-pep/internal/base/regularfile"
	"github.com/egress-pep/egress-pep/internal/run/sandbox/view"
)

// maxIncludes bounds the files that one config is followed into.
const maxIncludes = 100

var (
	setting = lazy.Regexp(`(?m)^[ \t]*(?:\[[^\]\n]*\][ \t]*)?([A-Za-z]+)[ \t]*=[ \t]*(?:"([^"\n]*)"|([^#;\n]*))`)
	// CI systems and credential-less clones leave tokens in these two places.
	extraHeader = lazy.Regexp(`(?im)^[ \t]*extraheader[ \t]*=.*$`)
	urlLogin    = lazy.Regexp(`(?i)(https?://)[^/@\s"]+@`)
)

func configFiles(dir string) []string {
	return []string{filepath.Join(dir, "config"), filepath.Join(dir, "config.worktree")}
}

// IsConfig reports a path in a git directory that has the name of a config file.
func IsConfig(path string) bool { return slices.Contains(configFiles(""), filepath.Base(path)) }

// settings returns the values of a key in any section of the files.
func settings(files []string, key string) (values []string) {
	for _, file := range files {
		content, _ := regularfile.Read(file, maxFileBytes) // a missing file sets nothing
		for _, match := range setting().FindAllStringSubmatch(string(content), -1) {
			if strings.EqualFold(match[1], key) {
				values = append(values, strings.TrimSpace(match[2]+match[3]))
			}
		}
	}
	return values
}

// HasConfig reports a directory that has a repository's config.
func HasConfig(dir string) bool { return settings(configFiles(dir), "repositoryFormatVersion") != nil }

// HasWorktreeConfig reports whether git reads a config.worktree in the repository's directories.
func HasWorktreeConfig(common string) bool {
	return settings(configFiles(common), "worktreeConfig") != nil
}

// UserHooks returns where the user's own config has git look for hooks and a file monitor in every repository.
// gitDir, which may be os.DevNull, is the repository for which conditional includes are evaluated.
func UserHooks(ctx context.Context, project, gitDir string) (values []string) {
	for _, scope := range []string{"--system", "--global"} {
		// git fails if no key matches, or if it is not installed.
		found, _ := Git{Project: project, Dir: gitDir}.Text(ctx, "", "config", scope, "--includes", "-z", "--get-regexp", `^core\.(hookspath|fsmonitor)$`)
		for _, setting := range Names(found) {
			_, value, _ := strings.Cut(setting, "\n")
			values = append(values, value)
		}
	}
	return values
}

// Referred returns the paths at which git looks for the repository's hooks, programs or more config.
func (r Repo) Referred(userHooks []string) (paths []string) {
	locate := func(dir, value string) string {
		if rest, inHome := strings.CutPrefix(value, "~/"); inHome {
			return filepath.Join(os.Getenv("HOME"), rest)
		}
		return filepath.Clean(from(dir, value))
	}
	files := append(configFiles(r.Common), filepath.Join(r.Dir, "config.worktree"))
	for i := 0; i < min(len(files), maxIncludes); i++ {
		for _, value := range settings(files[i:i+1], "path") {
			files, paths = append(files, locate(filepath.Dir(files[i]), value)), append(paths, locate(filepath.Dir(files[i]), value))
		}
	}
	hookDirs := []string{filepath.Join(r.Common, "hooks")}
	files = files[:min(len(files), maxIncludes)]
	for _, value := range slices.Concat(userHooks, settings(files, "hooksPath"), settings(files, "fsmonitor")) {
		if value != "true" && value != "false" {
			hookDirs = append(hookDirs, locate(r.WorkTree, value))
		}
	}
	// A hook is often a link to a script in the working tree.
	for _, dir := range hookDirs {
		hooks, _ := os.ReadDir(dir) // there may be none
		for _, hook := range hooks {
			if target, err := filepath.EvalSymlinks(filepath.Join(dir, hook.Name())); err == nil && !view.Within(target, dir) {
				paths = append(paths, target)
			}
		}
	}
	return slices.DeleteFunc(append(paths, hookDirs[1:]...), func(path string) bool { return view.Within(r.WorkTree, path) || path == r.Common })
}

// ConfigWithoutSecrets returns a config file, less any login that it holds. It follows no link out
// of the file's directory, which a command could have made to be shown any file of the user's.
func ConfigWithoutSecrets(file string) ([]byte, error) {
	root, err := os.OpenRoot(filepath.Dir(file))
	if err != nil {
		return nil, err
	}
	defer root.Close()
	content, err := regularfile.ReadIn(root, filepath.Base(file), maxFileBytes)
	return urlLogin().ReplaceAll(extraHeader().ReplaceAll(content, nil), []byte("$1")), err
}
