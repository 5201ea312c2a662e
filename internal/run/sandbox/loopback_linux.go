package sandbox

import (
	"cmp"
	"fmt"
	"net"

	"golang.org/x/sys/unix"
)

const gatewayPrefixBits = 16

// raiseLoopback brings lo up and adds the gateway's address. On a loopback
// device the whole prefix becomes local. The address also satisfies
// AI_ADDRCONFIG, for which 127.0.0.1 does not count.
func raiseLoopback() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("configure loopback: %w", err)
	}
	defer unix.Close(fd)

	device, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	device.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING)
	if err := unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, device); err != nil {
		return fmt.Errorf("bring loopback up: %w", err)
	}
	return cmp.Or(
		setAlias(fd, "lo:gateway", unix.SIOCSIFADDR, GatewayAddr.AsSlice()),
		setAlias(fd, "lo:gateway", unix.SIOCSIFNETMASK, net.CIDRMask(gatewayPrefixBits, 32)),
		setAlias(fd, "lo:names", unix.SIOCSIFADDR, UnreservedAddr.AsSlice()),
		setAlias(fd, "lo:names", unix.SIOCSIFNETMASK, net.CIDRMask(32, 32)),
	)
}

// setAlias configures another address on lo, leaving 127.0.0.1 in place.
func setAlias(fd int, name string, operation uint, value []byte) error {
	alias, err := unix.NewIfreq(name)
	if err != nil {
		return err
	}
	if err := alias.SetInet4Addr(value); err != nil {
		return err
	}
	if err := unix.IoctlIfreq(fd, operation, alias); err != nil {
		return fmt.Errorf("add the gateway's address to loopback: %w", err)
	}
	return nil
}
