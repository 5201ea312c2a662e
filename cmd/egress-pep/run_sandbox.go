package main

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"slices"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/run/agent"
	"github.com/egress-pep/egress-pep/internal/run/gitssh"
	"github.com/egress-pep/egress-pep/internal/run/local"
	"github.com/egress-pep/egress-pep/internal/run/sandbox"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/pep"
)

const dnsPort = 53

// confinement is one command in its sandbox.
type confinement struct {
	*app
	gateway   *pep.Gateway
	box       *sandbox.Sandbox
	missionID string
	namesAddr netip.Addr
	served    map[uint16]bool
	published publications
	hostPorts hostPorts

	ending      mission.Record
	killed      bool
	removedEnv  []string
	secretFiles secretFiles
}

func (c *confinement) run(ctx context.Context, f *runFlags, j job) (exit sandbox.Exit, err error) {
	options, err := c.sandboxOptions(ctx, f, j)
	if err != nil {
		return exit, err
	}
	if c.box, err = sandbox.Prepare(options); err != nil {
		return exit, err
	}
	defer c.box.Close()
	c.removedEnv = c.box.RemovedEnv()
	if err := errors.Join(c.serveProxyAndDNS(), c.serveHostPorts(ctx, c.missionID), c.serveGrantedPorts(ctx, c.missionID)); err != nil {
		return exit, err
	}
	c.publish()

	ctx, stop := context.WithCancel(ctx)
	watched := make(chan error)
	go func() { watched <- c.killAtEnd(ctx) }()
	exit, err = c.box.Run()
	stop()
	return exit, errors.Join(err, <-watched)
}

func (c *confinement) sandboxOptions(ctx context.Context, f *runFlags, j job) (sandbox.Options, error) {
	loaded, stateDir, err := c.local.Locate()
	if err != nil {
		return sandbox.Options{}, err
	}
	options := sandbox.Options{
		Command: j.argv, Environ: append(os.Environ(), "EGRESS_PEP_MISSION_ID="+c.missionID), KeepEnv: slices.Concat(j.layout.Env, f.env),
		Placeholders: map[string]string{}, CACert: c.gateway.CACertificate(),
		Private: loaded.SecretPaths(stateDir), ReadOnly: append(loaded.TrustedPaths(), j.layout.ReadOnly...),
		Hide: slices.Concat(j.layout.Hide, f.hide), Show: slices.Concat(j.layout.Show, f.show), Substitutes: j.layout.Substitutes,
		Stdin: c.stdin, Stdout: c.stdout, Stderr: c.stderr, WhileStopped: c.startWaker,
	}
	// Other gateways of this user may be running on the default directory.
	if usual, err := local.DefaultStateDir(); err == nil && usual != stateDir && isThere(usual, os.FileMode.IsDir) {
		options.Private = append(options.Private, usual)
	}
	if isThere(f.missionFile, os.FileMode.IsRegular) {
		options.ReadOnly = append(options.ReadOnly, f.missionFile)
	}
	spec, err := c.gateway.Authority().Spec(ctx, c.missionID)
	if err != nil {
		return options, err
	}
	if j.approved != nil && !slices.Equal(agent.Terms(spec, ""), agent.Terms(j.approved, "")) {
		return options, errors.New("a lockfile changed while the agent was being started; start it again")
	}
	secrets := loaded.SecretVariables(spec)
	if j.placeholders != nil {
		// An agent warns if it finds a key under two names.
		secrets = slices.DeleteFunc(secrets, func(name string) bool { return os.Getenv(name) == "" })
	}
	for _, name := range append(secrets, j.placeholders...) {
		options.Placeholders[name] = placeholder
	}
	options.GitConfig = gitssh.Settings(spec)
	workDir, err := os.Getwd()
	if err != nil {
		return options, err
	}
	c.secretFiles = findSecretFiles(loaded, workDir, f.hide)
	programs, err := guardCommandPath(loaded.CommandWords(), workDir)
	options.Private, options.ReadOnly = append(options.Private, c.secretFiles.dirs...), append(options.ReadOnly, programs...)
	return options, err
}

func (c *confinement) listeners() pep.Listeners {
	return pep.Listeners{Sandbox: c.missionID, DNSAnswer: c.namesAddr, Advertise: netip.AddrPortFrom(sandbox.GatewayAddr, sandbox.ProxyPort).String()}
}

func (c *confinement) serveProxyAndDNS() error {
	l := c.listeners()
	l.HostRange, l.ListenAt, l.DialInside = sandbox.HostRange, c.box.ListenAt, c.box.DialOwn
	var proxyErr, streamErr error
	l.Proxy, proxyErr = c.box.Listen(sandbox.ProxyPort)
	l.DNSOverTCP, streamErr = c.box.Listen(dnsPort)
	packets, packetErr := c.box.ListenPacket(dnsPort)
	if err := errors.Join(proxyErr, streamErr, packetErr); err != nil {
		return err
	}
	l.DNSOverUDP = packets.(*net.UDPConn)
	c.gateway.Serve(l)
	return nil
}

// serveGrantedPorts opens the transparent path, for clients that ignore the proxy
// variables.
func (c *confinement) serveGrantedPorts(ctx context.Context, missionID string) error {
	spec, err := c.gateway.Authority().Spec(ctx, missionID)
	if err != nil {
		return err
	}
	ports := []uint16{80, 443}
	for _, grant := range spec.Grants {
		for _, followed := range grant.Follow {
			ports = append(ports, followed.Port)
		}
		host, _ := mission.ParseHost(grant.URL.Host.String()) // a wildcard is no host
		switch _, isAddr := host.Addr(); {
		case host.IsLocalhost():
		case grant.URL.Scheme != mission.SchemeTCP:
			ports = append(ports, grant.URL.Port)
		case isAddr:
			c.notef("%s is open through CONNECT and SOCKS5 only; for other clients, grant a name that upstream.resolve maps to the address", grant.URL)
		}
	}
	l := c.listeners()
	for _, port := range ports {
		if c.served[port] {
			continue
		}
		c.served[port] = true
		// After a replacement, the command may have the port. The proxy still works.
		if listener, err := c.box.ListenAt(netip.AddrPortFrom(c.namesAddr, port)); err != nil {
			c.notef("port %d is open through the proxy variables only: %s", port, safetext.Message(err.Error()))
		} else {
			l.Transparent = append(l.Transparent, listener)
		}
	}
	c.gateway.Serve(l)
	return nil
}

// finish completes the Mission, unless something else has ended it.
func (c *confinement) finish(ctx context.Context) (err error) {
	authority := c.gateway.Authority()
	c.ending, err = authority.Complete(ctx, c.missionID, "run, as its command ended")
	if _, ended := errors.AsType[*mission.Refusal](err); ended {
		// Revoke changes nothing in a Mission that has ended, and returns it.
		c.ending, err = authority.Revoke(ctx, c.missionID, "run")
	}
	return err
}
