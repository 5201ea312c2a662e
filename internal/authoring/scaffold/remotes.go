package scaffold

import (
	"context"
	"os"
	"path/filepath"
	"strings"
)

// OriginURLs returns what the repository around dir fetches from and pushes to as its
// origin. A URL may hold a password. Outside a repository, or without git, there are none.
func OriginURLs(ctx context.Context, dir string) (urls []string) {
	p, err := newPrograms(ProjectRoot(dir))
	if err != nil {
		return nil
	}
	defer os.RemoveAll(p.dir)
	lines, _ := p.ask(ctx, "git", "--git-dir", filepath.Join(p.repository, ".git"), "config", "--local", "--get-regexp", `^remote\.origin\.(push)?url$`)
	for line := range strings.Lines(lines) {
		_, url, _ := strings.Cut(strings.TrimSpace(line), " ")
		urls = append(urls, url)
	}
	return urls
}
