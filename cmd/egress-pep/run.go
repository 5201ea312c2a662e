package main

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/egress-pep/egress-pep/internal/agent"
	"github.com/egress-pep/egress-pep/internal/gitssh"
	"github.com/egress-pep/egress-pep/internal/login"
	"github.com/egress-pep/egress-pep/internal/sandbox"
	"github.com/egress-pep/egress-pep/internal/visible"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/pep"
	"github.com/egress-pep/egress-pep/permits"
)

// placeholder stands in a variable that custody reads, for clients that will not
// start without one.
const placeholder = "egress-pep-holds-this-secret"

type runFlags struct {
	missionFile, expiresIn string
	allow, env, hide, show []string
	publish, hostPorts     []string
	quiet                  bool
}

func (f *runFlags) register(flags *pflag.FlagSet) {
	flags.StringVarP(&f.missionFile, "mission", "m", "", "the Mission `file`")
	flags.StringArrayVar(&f.allow, "allow", nil, "grant reads of a `URL`, and accept the lethal trifecta")
	flags.StringVar(&f.expiresIn, "expires-in", "", "replace the Mission's expires_in with this `time`, such as 8h")
	flags.StringArrayVar(&f.env, "env", nil, "keep a variable that looks like a secret (`NAME`), or set one (NAME=VALUE)")
	flags.StringArrayVar(&f.hide, "hide", nil, "hide a `path` from the command")
	flags.StringArrayVar(&f.show, "show", nil, "show a `path` that is hidden by default")
	flags.StringArrayVar(&f.publish, "publish", nil, "let this machine's browser reach a `port` inside (PORT or HOSTPORT:PORT), unmediated")
	flags.StringArrayVar(&f.hostPorts, "host-port", nil, "grant connections to this `port` of this machine's localhost, and accept the lethal trifecta")
	flags.BoolVarP(&f.quiet, "quiet", "q", false, "print no summary")
}

// job is what one sandbox runs, and the Mission that it runs under.
type job struct {
	proposal permits.Proposal
	argv     []string

	// The rest is set for an agent only.
	layout agent.Layout
	login  *login.Pins
	// placeholders names variables that get one, beside those that custody reads.
	placeholders []string
	// approved is the Mission as it compiled when the person saw it.
	approved *mission.Spec
	// quiet picks the refusals that the summary leaves out.
	quiet func(permits.Verdict) bool
	// namesAddr is what names resolve to, if not sandbox.GatewayAddr.
	namesAddr netip.Addr
	// drafted is set when there is no Mission file for the user to edit.
	drafted bool
}

func (a *app) runCommand() *cobra.Command {
	var f runFlags
	command := &cobra.Command{
		Use:   "run [--mission FILE] [--allow URL]... -- COMMAND [ARG]...",
		Short: "Run one command in a sandbox, under a Mission",
		Long: `Run one command in a sandbox whose only way out is a gateway under a Mission.
The Mission ends with the command, and the command with the Mission.
The exit status is the command's, or 125 if egress-pep itself fails.`,
		Example: `  egress-pep run --allow https://example.com -- curl https://example.com
  egress-pep run --config gateway.yaml --mission mission.yaml -- claude`,
		DisableFlagsInUseLine: true,
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) == 0 {
				return usagef("there is no command to run; put it after --, as in: egress-pep run --mission mission.yaml -- curl URL")
			}
			proposal, err := a.runProposal(&f, args[0])
			if err != nil {
				return err
			}
			exit, err := a.run(command.Context(), &f, job{proposal: proposal, argv: args})
			if err == nil {
				exit.Mirror()
			}
			return err
		},
	}
	command.Flags().SetInterspersed(false)
	f.register(command.Flags())
	return command
}

func (a *app) run(ctx context.Context, f *runFlags, j job) (exit sandbox.Exit, err error) {
	tally := newTally(j.quiet)
	c := confinement{app: a, namesAddr: cmp.Or(j.namesAddr, sandbox.GatewayAddr), served: map[uint16]bool{sandbox.ProxyPort: true, dnsPort: true}}
	if c.published, err = a.openPublications(f.publish); err != nil {
		return exit, err
	}
	defer c.published.close()
	endWatch, err := a.watchProject(ctx, j)
	if err != nil {
		return exit, err
	}
	defer func() { err = errors.Join(err, endWatch()) }()
	err = a.withGateway(ctx, pep.Options{SharedFiles: true, HostPorts: true, Login: j.login, OnVerdict: tally.add}, func(gateway *pep.Gateway) error {
		created, err := gateway.Authority().Create(ctx, j.proposal)
		if err != nil {
			return err
		}
		a.warnOf(created)
		c.gateway, c.missionID = gateway, created.ID
		exit, err = c.run(ctx, f, j)
		return errors.Join(err, c.finish(ctx))
	})
	for _, path := range c.secretFiles.replaced() {
		a.notef("warning: %s was replaced during the run, so the command could read it; keep it in a directory of its own, which is hidden whole", path)
	}
	if err == nil && !f.quiet {
		a.printSummary(tally.summary(c.ending, c.killed, c.removedEnv), j.drafted)
	}
	return exit, err
}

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
	loaded, stateDir, err := c.locate()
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
	if usual, err := defaultStateDir(); err == nil && usual != stateDir && isThere(usual, os.FileMode.IsDir) {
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
	for _, name := range append(loaded.SecretVariables(spec), j.placeholders...) {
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
			c.notef("port %d is open through the proxy variables only: %s", port, visible.Message(err.Error()))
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
