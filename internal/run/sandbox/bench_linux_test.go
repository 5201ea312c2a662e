package sandbox_test

import (
	"net"
	"os"
	"strconv"
	"testing"

	"github.com/egress-pep/egress-pep/internal/run/sandbox"
)

func runOnce(b *testing.B, command ...string) {
	if err := namespaceError(); err != nil {
		b.Skip("needs user namespaces:", err)
	}
	box, err := sandbox.Prepare(sandbox.Options{Command: command, Environ: os.Environ()})
	if err != nil {
		b.Fatal(err)
	}
	defer box.Close()
	if exit, err := box.Run(); err != nil || exit.Code != 0 {
		b.Fatal(exit, err)
	}
}

func BenchmarkStartToExit(b *testing.B) {
	for b.Loop() {
		runOnce(b, "true")
	}
}

func BenchmarkConnect(b *testing.B) {
	b.Run("outside", func(b *testing.B) {
		if err := connectRepeatedly([]string{strconv.Itoa(b.N)}); err != nil {
			b.Fatal(err)
		}
	})
	b.Run("inside", func(b *testing.B) { runOnce(b, binDir+"/probe", "connects", strconv.Itoa(b.N)) })
}

func connectRepeatedly(args []string) error {
	times, err := strconv.Atoi(args[0])
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	defer listener.Close()
	go greet(listener)
	for ; times > 0 && err == nil; times-- {
		err = dial("tcp", listener.Addr().String())
	}
	return err
}
