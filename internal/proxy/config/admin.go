package config

import (
	"net"
	"net/netip"
	"os"
	"path/filepath"

	"github.com/egress-pep/egress-pep/custody"
	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
	"github.com/egress-pep/egress-pep/mission"
)

// AdminTokenFileVariable names the file of the token that commands send to a server.
const AdminTokenFileVariable = "EGRESS_PEP_ADMIN_TOKEN_FILE"

// Admin configures the admin listener.
type Admin struct {
	// CertFile and KeyFile are both set, or neither. Only serve reads them.
	CertFile, KeyFile string
	// Hosts are names that the listener goes by, beside its certificate's.
	Hosts []mission.Host
}

// TLS reports whether the listener speaks TLS.
func (a Admin) TLS() bool { return a.CertFile != "" }

func (c reader) readAdmin(n yamlfile.Node) error {
	err := n.Decode(yamlfile.Fields{
		"cert_file": yamlfile.Into(&c.Admin.CertFile, yamlfile.Parsed(c.parsePath)),
		"hosts":     yamlfile.ListInto(&c.Admin.Hosts, yamlfile.Parsed(mission.ParseHost)),
		"key_file":  yamlfile.Into(&c.Admin.KeyFile, yamlfile.Parsed(c.parsePath)),
	})
	if err == nil && (c.Admin.CertFile == "") != (c.Admin.KeyFile == "") {
		return n.Fail("TLS needs both cert_file and key_file", "add the other")
	}
	if c.Admin.TLS() {
		c.secrets, c.trustedFiles = append(c.secrets, custody.Source{File: c.Admin.KeyFile}), append(c.trustedFiles, c.Admin.CertFile)
	}
	return err
}

// checkAdmin runs once every key has been read.
func (c reader) checkAdmin(root yamlfile.Node) error {
	// An agent that read the user's own admin token could approve for itself.
	if named := os.Getenv(AdminTokenFileVariable); named != "" {
		path, err := filepath.Abs(named)
		if err != nil {
			return err
		}
		c.secrets = append(c.secrets, custody.Source{File: path})
	}
	host, _, _ := net.SplitHostPort(c.Listen.Admin)
	if address, _ := netip.ParseAddr(host); c.Listen.Admin == "" || c.Admin.TLS() || address.IsLoopback() {
		return nil
	}
	// The default is on loopback, so the key is there.
	listen, _ := root.Field("listen")
	admin, _ := listen.Field("admin")
	return admin.Fail("admin tokens would cross the network in the clear", "set admin.cert_file and admin.key_file, or listen on 127.0.0.1")
}
