package guard

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/fsnotify/fsnotify"
)

// Forbid is for where nothing may be put in a path's place. If one of the paths appears, it is renamed
// at once and onAppear is called. stop looks a last time, and returns the new names.
func Forbid(paths []string, onAppear func()) (stop func() (renamed []string)) {
	var renamed []string
	sweep := func() (found bool) {
		for _, path := range paths {
			if _, err := os.Lstat(path); err != nil {
				continue
			}
			if info, err := os.Stat(filepath.Dir(path)); err == nil {
				_ = os.Chmod(filepath.Dir(path), info.Mode()|0o700) // the command may have closed it
			}
			// The user may have made it, so it is not deleted.
			if aside := path + ".refused-" + rand.Text()[:6]; os.Rename(path, aside) == nil {
				renamed, found = append(renamed, aside), true
			}
		}
		return found
	}
	var watching sync.WaitGroup
	var watcher *fsnotify.Watcher
	if len(paths) > 0 {
		watcher, _ = fsnotify.NewWatcher() // without one, only the last look remains
	}
	if watcher != nil {
		for _, path := range paths {
			_ = watcher.Add(filepath.Dir(path)) // likewise
		}
		watching.Go(func() {
			for open := true; open; {
				var event fsnotify.Event
				select {
				case event, open = <-watcher.Events:
				case _, open = <-watcher.Errors:
				}
				// An event without a name says that others were lost.
				if open && (event.Name == "" || slices.Contains(paths, event.Name)) && sweep() {
					onAppear()
				}
			}
		})
	}
	return func() []string {
		if watcher != nil {
			_ = watcher.Close() // nothing was written
		}
		watching.Wait()
		sweep()
		return renamed
	}
}
