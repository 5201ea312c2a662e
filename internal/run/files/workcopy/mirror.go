package workcopy

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/egress-pep/egress-pep/internal/run/files/gitdir"
	"github.com/egress-pep/egress-pep/internal/run/files/kept"
)

// mirror brings the host's changes to one tree of the copy. No command may be running there.
type mirror struct {
	from, to string
	base     entries
	// roleOf returns false for a path that is left out.
	roleOf func(name string, s stamp) (r role, copied bool)
	// takes picks the paths that are updated, and overrides those at which the command's change is dropped.
	takes, overrides func(name string) bool
	// inGit reports a path in a git directory, whose config is copied without its secrets.
	inGit func(name string) bool
	// announce, if set, is given the paths before any is touched.
	announce func(names []string) error

	host, copy listing
	roles      map[string]role
	// replaced has the overlaid folders that the host has changed.
	replaced []string
}

// update reports whether it changed the baseline.
func (m *mirror) update() (changed bool, err error) {
	if err := m.scanBoth(); err != nil {
		return false, err
	}
	names := m.outdated()
	if m.announce != nil && len(names) > 0 {
		if err := m.announce(names); err != nil {
			return false, err
		}
	}
	// Children come before their folder. A folder that still has the command's files stays.
	for _, name := range slices.Backward(names) {
		if old := m.copy[name]; old.exists() && (!old.isDir() || !m.host[name].isDir() || m.roles[name] >= overlaid) {
			if err := m.remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
				continue
			}
			delete(m.copy, name)
		}
		delete(m.base, name)
	}
	var files []string
	for _, name := range names {
		switch {
		case !m.host[name].exists() || m.copy[name].isFile() || !m.makeDir(path.Dir(name)):
		case m.host[name].isFile() && !m.copy[name].exists():
			files = append(files, name)
		case m.host[name].isDir() && m.makeDir(name):
			m.base[name] = entry{Host: m.host[name], Copy: m.copy[name], Role: m.roles[name]}
		}
	}
	return len(names) > 0, m.copyFiles(files)
}

func (m *mirror) scanBoth() (err error) {
	m.roles = map[string]role{}
	var copyErr error
	var scanning sync.WaitGroup
	scanning.Go(func() {
		s := scanner{own: true, visit: func(name string, _ stamp) (bool, bool) { return true, m.base[name].Role < overlaid }}
		m.copy, copyErr = s.scan(m.to)
	})
	s := scanner{visit: func(name string, s stamp) (listed, entered bool) {
		r, copied := m.roleOf(name, s)
		if copied && r != tracked {
			m.roles[name] = r
		}
		return copied, r < overlaid
	}}
	m.host, err = s.scan(m.from)
	scanning.Wait()
	for name, r := range m.roles {
		// A folder's time changes with its entries, as when packages are installed.
		if info, statErr := os.Lstat(filepath.Join(m.from, name)); r == overlaid && statErr == nil {
			m.host[name] = stamp{Mode: unix.S_IFDIR, Mtime: info.ModTime().UnixNano()}
		}
	}
	return errors.Join(err, copyErr)
}

// outdated returns, in order, the paths at which the copy must become like the host.
func (m *mirror) outdated() []string {
	names := map[string]bool{}
	consider := func(name string) {
		old, r := m.base[name], m.roles[name]
		hostChanged := m.host[name] != old.Host || (m.host[name].exists() && r != old.Role)
		copyChanged := m.copy[name] != old.Copy
		if (!hostChanged && !copyChanged) || !m.takes(name) {
			return
		}
		// Making or removing a folder is no edit in itself.
		if m.overrides(name) || (hostChanged && (!copyChanged || (!m.copy[name].isFile() && !old.Copy.isFile()) || (r != tracked && old.Role != tracked) || m.isUnedited(name))) {
			if names[name] = true; r == overlaid {
				m.replaced = append(m.replaced, name)
			}
		}
	}
	for _, all := range []listing{m.host, m.copy} {
		for name := range all {
			consider(name)
		}
	}
	for name := range m.base {
		if !m.host[name].exists() && !m.copy[name].exists() {
			names[name] = true
		}
	}
	return slices.Sorted(maps.Keys(names))
}

// isUnedited reports a file of the copy that holds what it began with, or what the host now has.
func (m *mirror) isUnedited(name string) bool {
	if !m.copy[name].isFile() {
		return !m.host[name].isFile()
	}
	if size := m.copy[name].Size; size != m.base[name].Copy.Size && size != m.host[name].Size {
		return false
	}
	own, err := versionOf(m.to, name, m.copy[name])
	host, _ := versionOf(m.from, name, m.host[name]) // one that cannot be read matches nothing
	return err == nil && (own == m.base[name].Version || own == host)
}

func (m *mirror) remove(name string) error {
	if m.roles[name] >= overlaid || m.base[name].Role >= overlaid {
		return kept.RemoveAll(filepath.Join(m.to, name))
	}
	return removeEmpty(filepath.Join(m.to, name), m.copy[name])
}

// removeEmpty removes a file, or a folder that has only folders in it.
func removeEmpty(path string, listed stamp) error {
	if listed.isDir() {
		entries, _ := os.ReadDir(path) // the removal reports a failure
		for _, entry := range entries {
			if entry.IsDir() {
				_ = removeEmpty(filepath.Join(path, entry.Name()), listed) // likewise
			}
		}
	}
	return os.Remove(path)
}

// makeDir reports false if the command has put a file or a link in the way.
func (m *mirror) makeDir(name string) bool {
	if name == "." || m.copy[name].exists() {
		return name == "." || m.copy[name].isDir()
	}
	if !m.makeDir(path.Dir(name)) || os.Mkdir(filepath.Join(m.to, name), 0o755) != nil {
		return false
	}
	m.copy[name] = stamp{Mode: unix.S_IFDIR}
	return true
}

func (m *mirror) copyFiles(names []string) error {
	made, failures := make([]entry, len(names)), make([]error, min(runtime.GOMAXPROCS(0), 8))
	var next atomic.Int64
	var workers sync.WaitGroup
	for worker := range failures {
		workers.Go(func() {
			const batch = 64 // so that workers seldom share a folder
			buffer := make([]byte, 256<<10)
			for end := int(next.Add(batch)); end-batch < len(names) && failures[worker] == nil; end = int(next.Add(batch)) {
				for i := end - batch; i < min(end, len(names)) && failures[worker] == nil; i++ {
					made[i], failures[worker] = m.copyFile(names[i], buffer)
				}
			}
		})
	}
	workers.Wait()
	for i, name := range names {
		if made[i].Copy.exists() {
			m.base[name] = made[i]
		}
	}
	return errors.Join(failures...)
}

// copyFile passes over a file that has just changed, or that the user cannot read.
func (m *mirror) copyFile(name string, buffer []byte) (entry, error) {
	listed, target := m.host[name], filepath.Join(m.to, name)
	content, err := open(m.from, name, listed)
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, fs.ErrNotExist) || errors.Is(err, errMoved) {
		return entry{}, nil
	} else if err != nil {
		return entry{}, err
	}
	defer content.Close()
	made, hash := entry{Host: listed, Role: m.roles[name]}, sha256.New()
	source := io.Reader(content)
	if made.Role == tracked {
		source = io.TeeReader(content, hash)
	} else if gitdir.IsConfig(name) && m.inGit(name) && !listed.isLink() {
		config, _ := gitdir.ConfigWithoutSecrets(filepath.Join(m.from, name)) // it is empty if the file has just gone
		source = bytes.NewReader(config)
	}
	if err := create(target, listed, source, buffer); err != nil {
		return entry{}, fmt.Errorf("copy %s: %w", name, errors.Join(err, os.Remove(target)))
	}
	if made.Copy = lstat(target); made.Role == tracked {
		made.Version = version{listed.Mode, [sha256.Size]byte(hash.Sum(nil))}
	}
	return made, nil
}

// create keeps the file's time, by which git and build tools know that it is unchanged.
func create(path string, like stamp, content io.Reader, buffer []byte) error {
	if like.isLink() {
		target, _ := io.ReadAll(content) // it is in memory
		return os.Symlink(string(target), path)
	}
	fd, err := unix.Open(path, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), path)
	_, err = io.CopyBuffer(struct{ io.Writer }{file}, content, buffer)
	modified := unix.NsecToTimespec(like.Mtime)
	return errors.Join(err, unix.Fchmod(fd, like.Mode&0o777), file.Close(), unix.UtimesNano(path, []unix.Timespec{modified, modified}))
}
