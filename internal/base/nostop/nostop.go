// Package nostop keeps Ctrl-Z from stopping a process while it holds a lock
// that other processes wait for. A stopped holder would block every gateway on
// the state directory, and the command that revokes them.
package nostop

import (
	"os"
	"os/signal"
	"sync"
	"syscall"
)

// delays is read-locked by each Delay, and write-locked for the length of a stop.
var delays sync.RWMutex

// Delay puts off any stop until release is called. Delays must not nest: a stop
// that arrives between the two would wait for the outer one for ever.
func Delay() (release func()) {
	delays.RLock()
	return delays.RUnlock
}

// Stop stops the process once no Delay is in force, and returns when it continues.
func Stop() {
	delays.Lock()
	defer delays.Unlock()

	continued := make(chan os.Signal, 1)
	signal.Notify(continued, syscall.SIGCONT)
	defer signal.Stop(continued)
	if syscall.Kill(os.Getpid(), syscall.SIGSTOP) == nil {
		// Another thread may take the signal, so this one may run on briefly before the stop.
		<-continued
	}
}

// Trap makes Ctrl-Z go through Stop for the rest of the process's life.
func Trap() {
	requests := make(chan os.Signal, 1)
	signal.Notify(requests, syscall.SIGTSTP)
	go func() {
		for range requests {
			Stop()
		}
	}()
}
