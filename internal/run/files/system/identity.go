package system

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/regularfile"
	"github.com/egress-pep/egress-pep/internal/run/files/gitdir"
	"github.com/egress-pep/egress-pep/internal/run/files/kept"
)

// inherited matches the keys of the user's git config that say who they are and how they work. The
// others name helpers, keys and tokens, which are not there for the command to use.
const inherited = `^((user|author|committer)\.(name|email)|init\.defaultbranch|pull\.(rebase|ff)|push\.(default|autosetupremote)|` +
	`core\.(autocrlf|eol|excludesfile)|rebase\.auto(stash|squash)|merge\.conflictstyle|filter\.lfs\.[a-z]+)$`

// WriteGitConfig gives the slot's home directory the user's git identity. gitDir, which may be
// os.DevNull, is the repository for which conditional includes are evaluated.
func WriteGitConfig(ctx context.Context, slot *kept.Slot, gitDir string) error {
	// git fails if no key matches, or if it is not installed.
	found, _ := gitdir.Git{Project: slot.Project, Dir: gitDir}.Text(ctx, "", "config", "--global", "--includes", "-z", "--path", "--get-regexp", inherited)
	home, err := slot.Folder("home")
	if err != nil {
		return err
	}
	write := func(name string, content []byte) error {
		// An earlier command may have left a link or a folder there.
		if err := kept.RemoveAll(filepath.Join(home, name)); err != nil {
			return err
		}
		return os.WriteFile(filepath.Join(home, name), content, 0o600)
	}
	var config []byte
	for _, setting := range gitdir.Names(found) {
		key, value, _ := strings.Cut(setting, "\n")
		if key == "core.excludesfile" {
			patterns, _ := regularfile.Read(value, 1<<20) // git passes over a missing file too
			value, err = "~/.gitignore", errors.Join(err, write(".gitignore", patterns))
		}
		dot := strings.LastIndex(key, ".")
		config = fmt.Appendf(config, "[%s]\n\t%s = \"%s\"\n", key[:dot], key[dot+1:], strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace(value))
	}
	return errors.Join(err, write(".gitconfig", config))
}
