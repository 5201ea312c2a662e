// Package sandbox confines one command, so that its only way to the network
// is the sockets that the caller serves. It needs no privilege and no set-up.
//
// Three processes take part. The gateway calls [Prepare], which executes the
// same binary again in new namespaces. That copy, the supervisor, is process 1
// there: it builds the mounts, opens sockets for the gateway, and starts the
// command. When it ends, the kernel kills everything else inside.
package sandbox

import (
	"net/netip"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/egress-pep/egress-pep/internal/run/sandbox/view"
)

// GatewayAddr is the gateway as the command sees it. DNS is on its port 53 and
// the proxy on [ProxyPort]. The rest of its /16 is routed to loopback too.
var GatewayAddr = netip.AddrFrom4([4]byte{198, 18, 0, 1})

// UnreservedAddr is a second address of the gateway, on loopback too, for names to resolve to. Agents'
// fetch tools turn down a name whose address is reserved, as GatewayAddr is. No packet for it leaves the sandbox.
var UnreservedAddr = netip.AddrFrom4([4]byte{11, 255, 255, 1})

// HostRange is the part of that /16 in which hosts get addresses of their own.
var HostRange = netip.MustParsePrefix("198.18.64.0/18")

// AboutPath is where the command can read what it may do with files.
const AboutPath = "/dev/egress-pep/files.txt"

// ProxyPort is the port that the command's proxy variables name.
const ProxyPort = 3128

// Options describes a sandbox. Relative paths start at the working directory.
type Options struct {
	Command []string

	// Environ is the caller's environment, unfiltered.
	Environ []string
	// KeepEnv holds NAME to keep a variable that would be removed, or
	// NAME=VALUE to set one.
	KeepEnv []string
	// Placeholders maps each variable that custody reads to what the command
	// gets instead. Any other variable that holds the real value is removed,
	// and a KeepEnv entry that would reveal it is an error.
	Placeholders map[string]string

	// GitConfig outranks git's configuration files.
	GitConfig []GitSetting

	// CACert is the gateway's CA certificate, in PEM.
	CACert []byte
	// OnlyIntercepted says that no grant is opaque, so that every certificate from outside is the gateway's.
	OnlyIntercepted bool

	// View is nil for a sandbox that shares the host's files. The paths below apply within it.
	View view.View
	// Redirected maps a file to the content of a copy, which takes the command's writes and ends with it.
	Redirected map[string][]byte
	// About is the text of the file [AboutPath].
	About string
	// Private paths are hidden whatever Show says. They need not exist.
	Private []string
	// Hide adds to the default list of credential files and sockets, and Show
	// takes from it.
	Hide, Show []string
	// Substitutes maps a directory to another of the host's, which the command sees in its place.
	Substitutes map[string]string
	// ReadOnly paths need not exist. The running binary is always one of them.
	ReadOnly []string

	// Stdin, Stdout and Stderr are the null device when nil.
	Stdin, Stdout, Stderr *os.File

	// OwnTerminal says that Stdin is a pseudo-terminal for the command alone, and that the caller looks after its own.
	OwnTerminal bool

	// WhileStopped, if set, is called before the calling process stops along with the
	// command. Its result is called once the process runs again.
	WhileStopped func() (resumed func()) `json:"-"`
}

// Exit is how the command ended. Code follows the shell: 127 if the command
// was not found, 126 if it could not be executed, and 128+n after signal n.
type Exit struct {
	Code   int
	Signal syscall.Signal
}

// Mirror ends the calling process the way the command ended.
func (e Exit) Mirror() {
	// A shell abandons its loop or script after Ctrl-C only if the child died
	// of the signal. For any other signal the code tells it as much.
	if e.Signal == syscall.SIGINT {
		signal.Reset(syscall.SIGINT)
		if !signal.Ignored(syscall.SIGINT) && syscall.Kill(os.Getpid(), syscall.SIGINT) == nil {
			time.Sleep(time.Second) // another thread may take the signal
		}
	}
	os.Exit(e.Code)
}
