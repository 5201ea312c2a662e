// Package spool keeps a request's body while it is judged and sent: in memory while it is small,
// and then in a nameless file.
package spool

import (
	"crypto/sha256"
	"hash"
	"os"
	"path/filepath"
	"syscall"

	"github.com/egress-pep/egress-pep/internal/inspect"
	"github.com/egress-pep/egress-pep/internal/proxy/config"
	"github.com/egress-pep/egress-pep/internal/proxy/limit"
)

const (
	// A body stays in memory up to memoryBytes while its family has room there, and always up to FreeBytes.
	memoryBytes = 1 << 20
	// parsedMemoryBytes takes the place of memoryBytes for a body that a parser would read back into memory.
	parsedMemoryBytes = 8 << 20
	// FreeBytes is the size up to which a body is counted against no limit.
	FreeBytes = 16 << 10
	// diskCheckBytes is how much is written between two looks at the disk's free space.
	diskCheckBytes = 256 << 10
)

var noBody = inspect.NewBody(nil)

// Spool takes one body. Call Expect, then Write, then Body. Close is always due.
type Spool struct {
	share  *limit.Share
	dir    string
	limits *config.Limits
	max    Limit

	memory []byte
	file   *os.File
	size   int64
	hash   hash.Hash
	// inMemory and onDisk are what the share has been charged.
	inMemory, onDisk int64
}

// Limit is the largest body to accept, with the name by which its refusal calls it.
type Limit struct {
	Bytes int64
	Name  string
	// Parsed says that the body will have to be parsed.
	Parsed bool
}

// New returns a spool that charges the share, and makes any file in dir.
func New(share *limit.Share, dir string, limits *config.Limits) *Spool {
	return &Spool{share: share, dir: dir, limits: limits}
}

// LimitFor returns the config's limit. ruled says that the body will have to be parsed.
func (s *Spool) LimitFor(ruled bool) Limit {
	if ruled && s.limits.ParsedBodyBytes < s.limits.BodyBytes {
		return Limit{s.limits.ParsedBodyBytes, "limits.parsed_body_bytes", ruled}
	}
	return Limit{s.limits.BodyBytes, "limits.body_bytes", ruled}
}

// Expect takes the length that a request declares, or -1, so that a body which is too large is
// refused before it is asked for.
func (s *Spool) Expect(length int64, most Limit) error {
	s.max = most
	return s.makeRoom(length)
}

// makeRoom provides for a body of this size in all.
func (s *Spool) makeRoom(size int64) error {
	if size > s.max.Bytes {
		return limit.TooLarge(s.max.Name, s.max.Bytes)
	}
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

func (s *Spool) growMemory(size int64) bool {
	if size <= int64(cap(s.memory)) {
		return true
	}
	most := int64(memoryBytes)
	if s.max.Parsed {
		most = parsedMemoryBytes
	}
	if size > most {
		return false
	}
	room := min(max(size, 2*int64(cap(s.memory))), most)
	if room > FreeBytes {
		if !s.share.TakeSpoolMemory(room - s.inMemory) {
			return false
		}
		s.inMemory = room
	}
	s.memory = append(make([]byte, 0, room), s.memory...)
	return true
}

func (s *Spool) Write(chunk []byte) (int, error) {
	size := s.size + int64(len(chunk))
	if err := s.makeRoom(size); err != nil {
		return 0, err
	}
	if s.hash == nil {
		s.hash = sha256.New()
	}
	s.hash.Write(chunk)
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

func (s *Spool) spill() (err error) {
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
func (s *Spool) checkDisk(more int64) error {
	var disk syscall.Statfs_t
	if err := syscall.Statfs(s.dir, &disk); err != nil {
		return &os.PathError{Op: "statfs", Path: s.dir, Err: err}
	}
	// Some file systems report no size at all.
	if disk.Blocks > 0 && disk.Bavail*uint64(disk.Bsize) < uint64(more)+uint64(s.limits.DiskReserveBytes) && !isMountPoint(s.dir) {
		return limit.Busy("disk_reserve_bytes", "has no room for the body, since it keeps %d bytes of its disk free", s.limits.DiskReserveBytes)
	}
	return nil
}

func isMountPoint(dir string) bool {
	var own, parent syscall.Stat_t
	return syscall.Stat(dir, &own) == nil && syscall.Stat(filepath.Dir(dir), &parent) == nil && own.Dev != parent.Dev
}

func (s *Spool) dropMemory() {
	if s.inMemory > 0 {
		s.share.GiveSpoolMemory(s.inMemory)
	}
	s.memory, s.inMemory = nil, 0
}

// Body returns what has been written.
func (s *Spool) Body() inspect.Body {
	if s.size == 0 {
		return noBody
	}
	body := inspect.Body{Data: s.file, Size: s.size, SHA256: [sha256.Size]byte(s.hash.Sum(nil))}
	if s.file == nil {
		body.Data = &inspect.InMemory{Content: s.memory}
	}
	return body
}

// Close frees the body, and what it was charged.
func (s *Spool) Close() (err error) {
	s.dropMemory()
	if s.file != nil {
		err = s.file.Close()
	}
	if s.onDisk > 0 {
		s.share.GiveSpool(s.onDisk)
	}
	return err
}
