package mounts

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// Apply builds the view and enters the working directory. It must run in the
// sandbox's own mount, network and PID namespaces, with CAP_SYS_ADMIN there.
func (p Plan) Apply() (*Awaited, error) {
	// The command inherits the mask, which must not shape what is made here.
	defer unix.Umask(unix.Umask(0))
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return nil, fmt.Errorf("detach from the host's mounts: %w", err)
	}
	if p.View != nil {
		if err := p.confine(); err != nil {
			return nil, err
		}
	}
	s, err := newStage()
	if err != nil {
		return nil, err
	}
	awaited := &Awaited{}
	replaceDirectory := func(s *stage) error { return awaited.place(s, p.Directory) }
	for _, step := range []func(*stage) error{p.pin, p.mountDev, mountSys, p.replaceFiles, replaceDirectory, p.freeze, p.redirect, p.cover, mountProc} {
		if err := step(s); err != nil {
			return nil, err
		}
	}
	// The inherited directory may lie beneath the new mounts, and see past them.
	if err := os.Chdir(p.WorkDir); err != nil {
		return nil, fmt.Errorf("the working directory %s cannot be entered without privileges; start from another one", p.WorkDir)
	}
	return awaited, nil
}

// pin keeps entries from being renamed or removed. The kernel refuses both for
// a mount point anywhere in the namespace, so the mounts go on a copy of the
// parent that nobody sees. In the visible tree they would make rename and link
// fail between neighbouring directories.
func (p Plan) pin(s *stage) error {
	copies := map[string]string{}
	for _, entry := range p.Pins {
		parent := filepath.Dir(entry)
		info, err := os.Lstat(entry)
		if unreachable(err) {
			continue // root reaches more outside than it does in here
		}
		if err == nil && copies[parent] == "" {
			copies[parent], err = s.copyOf(parent)
		}
		if err == nil {
			err = bind(s.blank(info.IsDir()), filepath.Join(copies[parent], filepath.Base(entry)), readOnly)
		}
		if err != nil {
			return fmt.Errorf("hold %s in place: %w", entry, err)
		}
	}
	return nil
}

func (p Plan) replaceFiles(s *stage) error {
	for _, file := range p.Files {
		source, err := s.file(file.Content)
		if err != nil {
			return err
		}
		if _, err = os.Lstat(file.Path); errors.Is(err, fs.ErrNotExist) {
			err = s.addEntry(file.Path, file.Optional)
		}
		if err == nil {
			err = bind(source, file.Path, readOnly)
		}
		if err != nil && !file.Optional {
			return fmt.Errorf("replace %s: %w", file.Path, err)
		}
	}
	return nil
}

func (p Plan) freeze(*stage) error {
	for _, path := range p.ReadOnly {
		if err := bind(path, path, readOnly); err != nil && !unreachable(err) {
			return fmt.Errorf("make %s read-only: %w", path, err)
		}
	}
	return nil
}

func (p Plan) cover(s *stage) error {
	// What is shown must be taken aside before its parent is hidden.
	originals := map[string]string{}
	for _, cover := range p.Covers {
		if cover.Treatment == Substituted || (cover.Treatment == Shown && p.insideHidden(cover.Path)) {
			original, err := s.copyOf(cmp.Or(cover.Source, cover.Path))
			if err != nil {
				return fmt.Errorf("show %s: %w", cover.Path, err)
			}
			originals[cover.Path] = original
		}
	}
	for _, cover := range p.Covers {
		var err error
		if original, found := originals[cover.Path]; found {
			err = graft(original, cover.Path)
		} else if cover.Treatment != Shown {
			err = hide(s, cover)
		}
		if err != nil {
			return fmt.Errorf("mount over %s: %w", cover.Path, err)
		}
	}
	return nil
}

func (p Plan) insideHidden(path string) bool {
	for _, cover := range p.Covers {
		if cover.Treatment == Hidden && within(path, cover.Path) {
			return true
		}
	}
	return false
}

// hide puts something empty in a path's place. Tools take that as "not
// configured", where they would warn or fail if they could not read it.
func hide(s *stage, cover Cover) error {
	info, err := os.Lstat(cover.Path)
	if unreachable(err) {
		return nil // it has vanished, or lies in a directory that is hidden already
	}
	if err != nil {
		return err
	}
	source, access := s.blank(info.IsDir()), readOnly
	switch {
	case info.IsDir() && cover.Treatment == Hidden:
		source, err = s.dir(0o700)
		access = writable
	case !info.IsDir() && strings.HasSuffix(cover.Path, ".json"):
		source, err = s.file([]byte("{}\n"))
	case !info.IsDir() && strings.HasSuffix(cover.Path, ".xml"): // Maven stops at an empty file
		source, err = s.file([]byte("<settings/>\n"))
	}
	if err != nil {
		return err
	}
	if err := bind(source, cover.Path, access); !errors.Is(err, unix.ENOENT) {
		return err
	}
	return nil // a socket that was closed just now
}
