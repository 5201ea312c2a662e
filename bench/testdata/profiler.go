package main

import (
	"bytes"
	"os"
	"os/signal"
	"runtime/pprof"
	"syscall"
)

// One SIGUSR1 starts a CPU profile, and the next writes it out, beside one of the heap.
func init() {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGUSR1)
	go func() {
		for range signals {
			var profile bytes.Buffer
			_ = pprof.StartCPUProfile(&profile)
			<-signals
			pprof.StopCPUProfile()
			path := os.Getenv("BENCH_PROFILE")
			if heap, err := os.Create(path + ".heap"); err == nil {
				_ = pprof.WriteHeapProfile(heap)
				_ = heap.Close()
			}
			_ = os.WriteFile(path+".part", profile.Bytes(), 0o644)
			_ = os.Rename(path+".part", path)
		}
	}()
}
