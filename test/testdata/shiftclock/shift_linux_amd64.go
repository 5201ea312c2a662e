// Package shiftclock moves the wall clock of a program that imports it, by the seconds
// that a file holds at each moment. The monotonic clock runs on, as it does when a
// machine's clock is set.
//
// It puts itself between the runtime and the vDSO. An overlay of package time would be
// portable, but has every dependency compiled again, where this needs only a link.
package shiftclock

import (
	"os"
	"syscall"
	"unsafe"
)

var (
	// seconds is a shared mapping, so that a change reaches every process at once.
	seconds *int64
	// realClock is the vDSO's clock_gettime.
	realClock uintptr
)

//go:linkname runtimeClock runtime.vdsoClockgettimeSym
var runtimeClock uintptr

func shiftedClockAddress() uintptr

func init() {
	file, err := os.Open(os.Getenv("EGRESS_PEP_TEST_CLOCK"))
	if err != nil {
		panic(err)
	}
	defer file.Close()
	mapped, err := syscall.Mmap(int(file.Fd()), 0, 8, syscall.PROT_READ, syscall.MAP_SHARED)
	if err != nil {
		panic(err)
	}
	if runtimeClock == 0 {
		panic("shiftclock: this kernel has no vDSO")
	}
	seconds, realClock = (*int64)(unsafe.Pointer(&mapped[0])), runtimeClock
	runtimeClock = shiftedClockAddress()
}
