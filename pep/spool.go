package pep

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"syscall"

	"github.com/egress-pep/egress-pep/internal/proxy/limit"
)

const (
	// A body stays in memory up to spoolMemoryBytes while its family has room there, and
	// always up to freeSpoolBytes.
	spoolMemoryBytes = 1 << 20
	freeSpoolBytes   = 16 << 10
	// diskCheckBytes is how much is written between two looks at the disk's free space.
	diskCheckBytes = 256 << 10
)

// spool holds a body in memory, and moves it to a nameless file when it grows.
type spool struct {
	share       *limit.Share
	dir         string
	diskReserve int64

	memory []byte
	file   *os.File
	size   int64
	// inMemory and onDisk are what the share has been charged.
	inMemory, onDisk int64
}

func (g *Gateway) newSpool(x *exchange) *spool {
	s := &spool{share: x.share, dir: g.spoolDir, diskReserve: x.settings.config.Limits.DiskReserveBytes}
	x.closeLater(s)
	return s
}

// makeRoom provides for a body of this size in all. With the length that a request
// declares, it refuses before the body is asked for.
func (s *spool) makeRoom(size int64) error {
	if s.file == nil && s.growMemory(size) {
		return nil
	}
	if size > s.onDisk {
		if err := s.share.TakeSpool(size-s.onDisk, s.onDisk); err != nil {
			return err
		}
		s.onDisk = size
	}
	if s.file == nil {
		return s.spill()
	}
	return nil
}

func (s *spool) growMemory(size int64) bool {
	if size <= int64(cap(s.memory)) {
		return true
	}
	if size > spoolMemoryBytes {
		return false
	}
	room := min(max(size, 2*int64(cap(s.memory))), spoolMemoryBytes)
	if room > freeSpoolBytes {
		if !s.share.TakeSpoolMemory(room - s.inMemory) {
			return false
		}
		s.inMemory = room
	}
	s.memory = append(make([]byte, 0, room), s.memory...)
	return true
}

func (s *spool) Write(chunk []byte) (int, error) {
	size := s.size + int64(len(chunk))
	if err := s.makeRoom(size); err != nil {
		return 0, err
	}
	if s.file == nil {
		s.memory, s.size = append(s.memory, chunk...), size
		return len(chunk), nil
	}
	if size/diskCheckBytes != s.size/diskCheckBytes {
		if err := s.checkDisk(int64(len(chunk))); err != nil {
			return 0, err
		}
	}
	s.size = size
	return s.file.Write(chunk)
}

func (s *spool) spill() (err error) {
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return err
	}
	if s.file, err = os.CreateTemp(s.dir, "body-"); err != nil {
		return err
	}
	// Unlinked at once, it outlives neither the request nor a crash.
	if err := os.Remove(s.file.Name()); err != nil {
		return err
	}
	if err := s.checkDisk(s.onDisk); err != nil {
		return err
	}
	_, err = s.file.Write(s.memory)
	s.dropMemory()
	return err
}

// checkDisk leaves room for the audit log and the store, without which every Mission
// would be refused. A spool on a disk of its own may fill that.
func (s *spool) checkDisk(more int64) error {
	var disk syscall.Statfs_t
	if err := syscall.Statfs(s.dir, &disk); err != nil {
		return &os.PathError{Op: "statfs", Path: s.dir, Err: err}
	}
	// Some file systems report no size at all.
	if disk.Blocks > 0 && disk.Bavail*uint64(disk.Bsize) < uint64(more)+uint64(s.diskReserve) && !isMountPoint(s.dir) {
		return limit.Busy("disk_reserve_bytes", "has no room for the body, since it keeps %d bytes of its disk free", s.diskReserve)
	}
	return nil
}

func isMountPoint(dir string) bool {
	var own, parent syscall.Stat_t
	return syscall.Stat(dir, &own) == nil && syscall.Stat(filepath.Dir(dir), &parent) == nil && own.Dev != parent.Dev
}

func (s *spool) dropMemory() {
	if s.inMemory > 0 {
		s.share.GiveSpoolMemory(s.inMemory)
	}
	s.memory, s.inMemory = nil, 0
}

func (s *spool) content() io.ReaderAt {
	if s.file != nil {
		return s.file
	}
	return bytes.NewReader(s.memory)
}

func (s *spool) Close() (err error) {
	s.dropMemory()
	if s.file != nil {
		err = s.file.Close()
	}
	if s.onDisk > 0 {
		s.share.GiveSpool(s.onDisk)
	}
	return err
}
