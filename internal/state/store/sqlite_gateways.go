package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/egress-pep/egress-pep/internal/base/exists"
	"github.com/egress-pep/egress-pep/internal/base/filelock"
)

const gatewaysName = "gateways"

// gatewayFiles stands in for the table of gateways on one machine, so that a renewal needs no
// shared lock. Each gateway has a file, which it keeps locked: one that has died is never waited for.
type gatewayFiles struct {
	store *sqliteFile

	mu  sync.Mutex
	own map[string]*ownGateway
}

type ownGateway struct {
	file  *os.File
	beats int64
}

// heartbeat is the start of a gateway's file, which only the gateway writes.
type heartbeat struct {
	Lease            time.Duration
	Beats, Confirmed int64
	// Lineage is that of the store whose revision it has confirmed.
	Lineage uint64
}

type gatewayFile struct {
	Last heartbeat
	// Forgotten is the count of beats whose lease someone has waited out.
	Forgotten int64
}

func encode[T heartbeat | gatewayFile | int64](value T) []byte {
	encoded, _ := binary.Append(nil, binary.LittleEndian, value) // each has a fixed size
	return encoded
}

func (f *gatewayFiles) path(id string) string { return filepath.Join(f.store.beside(gatewaysName), id) }

func (f *gatewayFiles) beat(g Gateway, confirmed int64) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	beat := heartbeat{g.Lease, g.Beats, confirmed, f.store.pools.Load().lineage}
	if own := f.own[g.ID]; own != nil {
		if g.Beats <= own.beats {
			return nil
		}
		// A file that has been removed is made again, or no revocation would wait for this gateway.
		if exists.Target(f.path(g.ID)) {
			own.beats = g.Beats
			_, err := own.file.WriteAt(encode(beat), 0)
			return err
		}
		filelock.Release(own.file)
		delete(f.own, g.ID)
	}
	file, err := filelock.Create(f.path(g.ID), encode(gatewayFile{beat, -1}))
	if err == nil {
		f.own[g.ID] = &ownGateway{file, g.Beats}
	}
	return err
}

func (f *gatewayFiles) behind(revision int64) (behind []Gateway, err error) {
	entries, err := os.ReadDir(f.store.beside(gatewaysName))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, entry := range entries {
		path := f.path(entry.Name())
		if strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		if filelock.Abandoned(path) {
			_ = os.Remove(path) // if it stays, it is passed over again
			continue
		}
		g, err := readGateway(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		if g.Forgotten < g.Last.Beats && (g.Last.Confirmed < revision || g.Last.Lineage != f.store.pools.Load().lineage) {
			behind = append(behind, Gateway{entry.Name(), g.Last.Lease, g.Last.Beats})
		}
	}
	return behind, nil
}

// readGateway reads until it gets the same twice, since a read may see half of a write.
func readGateway(path string) (g gatewayFile, err error) {
	for last := []byte(nil); ; {
		content, err := os.ReadFile(path)
		if err != nil {
			return g, err
		}
		if bytes.Equal(content, last) {
			_, err = binary.Decode(content, binary.LittleEndian, &g)
			return g, err
		}
		last = content
	}
}

func (f *gatewayFiles) forget(g Gateway) error {
	file, err := os.OpenFile(f.path(g.ID), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(encode(g.Beats), int64(binary.Size(heartbeat{})))
	return errors.Join(err, file.Close())
}

func (f *gatewayFiles) leave(id string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if own := f.own[id]; own != nil {
		_ = os.Remove(f.path(id)) // once it is unlocked, others do
		filelock.Release(own.file)
		delete(f.own, id)
	}
}
