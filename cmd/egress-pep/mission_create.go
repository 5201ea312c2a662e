package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/egress-pep/egress-pep/internal/keyfile"
	"github.com/egress-pep/egress-pep/internal/sandbox"
	"github.com/egress-pep/egress-pep/internal/visible"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/permits"
)

func (a *app) missionCommand() *cobra.Command {
	return group("mission", "Create, inspect and end Missions",
		a.initCommand(), a.createCommand(), a.checkCommand(), a.listCommand(), a.showCommand(),
		a.suspendCommand(), a.resumeCommand(), a.revokeCommand(), a.completeCommand(), a.replaceCommand(),
		a.taintCommand(), a.trustCommand(),
		a.suggestCommand(), a.testCommand(),
	)
}

type missionFile struct {
	permits.Proposal
	spec *mission.Spec
}

type credentialPolicy int

const (
	refuseUnknownCredentials credentialPolicy = iota
	// warnWithoutConfig is for commands that are not the gateway, which may have a
	// config that they were not given.
	warnWithoutConfig
)

func (a *app) readMission(path string, policy credentialPolicy) (file missionFile, err error) {
	loaded, err := a.loadConfig()
	if err != nil {
		return file, err
	}
	file.Proposal = permits.Proposal{FileName: path, Dir: filepath.Dir(path), Approver: actor()}
	if file.File, err = a.readFile(path); err != nil {
		return file, err
	}
	// Whatever admits the Mission reports the matrix's warnings.
	matrix, err := loaded.Matrix(zap.NewNop())
	if err != nil {
		return file, err
	}
	if file.spec, _, err = loaded.Profiles.Compile(path, file.File, file.Dir, matrix); err != nil {
		return file, err
	}
	err = loaded.CheckCredentials(path, file.spec)
	if err != nil && policy == warnWithoutConfig && loaded.Path == "" {
		a.notef("warning: no config was given, so the Mission's credentials are not checked")
		return file, nil
	}
	return file, err
}

func (a *app) warnOf(created permits.Created) {
	if created.Warning != "" {
		a.notef("warning: admitted only because lethal_trifecta_enforcement is warn: %s", visible.Message(created.Warning))
	}
}

// attachment is what a sandbox needs to work under a Mission.
type attachment struct {
	permits.Created
	ProxyURL string            `json:"proxy_url"`
	Env      map[string]string `json:"env"`
}

func (a *app) createCommand() *cobra.Command {
	var parent, source string
	command := &cobra.Command{
		Use:   "create FILE",
		Short: "Approve a Mission, and print its token and a sandbox's variables",
		Long: `Approve a Mission for a gateway that "serve" runs. The token is shown once.
The output is a shell script: eval "$(egress-pep mission create mission.yaml)"`,
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			file, err := a.readMission(args[0], warnWithoutConfig)
			if err != nil {
				return err
			}
			if file.Parent = parent; command.Flags().Changed("parent") && parent == "" {
				return usagef("--parent is empty; give the parent Mission's id")
			}
			if command.Flags().Changed("source") {
				if file.Source, err = netip.ParseAddr(source); err != nil {
					return usagef("--source %s is not an IP address; give the sandbox's, such as 172.30.0.10", visible.Quote(source))
				}
			}
			return a.withAdmission(command.Context(), func(authority *permits.Authority) error {
				return a.create(command.Context(), authority, file.Proposal)
			})
		},
	}
	command.Flags().StringVar(&parent, "parent", "", "make it a child of the Mission with this `id`")
	command.Flags().StringVar(&source, "source", "", "bind connections and DNS queries from this `address` to it")
	return command
}

func (a *app) create(ctx context.Context, authority *permits.Authority, proposal permits.Proposal) error {
	// What can fail comes first, so that no Mission is left with an unseen token.
	bundle, err := a.writeTrustBundle()
	if err != nil {
		return err
	}
	address, err := a.proxyAddress(ctx, authority)
	if err != nil {
		return err
	}
	created, err := authority.Create(ctx, proposal)
	if err != nil {
		return err
	}
	a.warnOf(created)
	out := attachment{Created: created, ProxyURL: created.ProxyURL(address)}
	out.Env = sandbox.ClientEnv(out.ProxyURL, bundle)
	out.Env["EGRESS_PEP_MISSION_ID"] = created.ID
	return a.print(out, func(w io.Writer) {
		fmt.Fprintf(w, "# Mission %s is active until %s.\n", created.ID, clock(created.ExpiresAt))
		fmt.Fprintln(w, "# Give these to the agent. The token in them is not shown again.")
		for _, name := range slices.Sorted(maps.Keys(out.Env)) {
			fmt.Fprintf(w, "export %s='%s'\n", name, strings.ReplaceAll(out.Env[name], "'", `'\''`))
		}
	})
}

// proxyAddress believes a config that names the address, and otherwise the last
// gateway that served this state directory.
func (a *app) proxyAddress(ctx context.Context, authority *permits.Authority) (string, error) {
	listen := a.config.Listen.Proxy
	if a.config.Advertise != "" || (a.config.Path != "" && listen != "" && !strings.HasSuffix(listen, ":0")) {
		return cmp.Or(a.config.Advertise, reachable(listen)), nil
	}
	advertised, err := authority.Advertised(ctx)
	return cmp.Or(advertised, reachable(listen), "127.0.0.1:3128"), err
}

func (a *app) writeTrustBundle() (string, error) {
	loaded, stateDir, err := a.locate()
	if err != nil {
		return "", err
	}
	ca, err := loaded.OpenCA(stateDir, a.logger)
	if err != nil {
		return "", err
	}
	path := filepath.Join(stateDir, "ca-bundle.pem")
	return path, keyfile.ReplacePublic(path, sandbox.TrustBundle(ca.PEM()))
}

func (a *app) replaceCommand() *cobra.Command {
	var acceptLockfiles bool
	replace := &cobra.Command{
		Use:   "replace ID FILE",
		Short: "Widen or extend a running Mission with a successor",
		Long: `Approve a successor that takes over a Mission's token, sandbox and taint.
Its time and budgets start afresh. The old Mission's streams, held approvals and children end.`,
		Args:              cobra.ExactArgs(2),
		ValidArgsFunction: a.completeMissionID,
		RunE: func(command *cobra.Command, args []string) error {
			file, err := a.readMission(args[1], warnWithoutConfig)
			if err != nil {
				return err
			}
			return a.withAdmission(command.Context(), func(authority *permits.Authority) error {
				file.AcceptLockfiles = acceptLockfiles
				created, err := authority.Replace(command.Context(), args[0], file.Proposal)
				if err != nil {
					return err
				}
				a.warnOf(created)
				return a.print(created, func(w io.Writer) {
					fmt.Fprintf(w, "%s is superseded by %s, which is %s until %s\n", args[0], created.ID, created.State, clock(created.ExpiresAt))
				})
			})
		},
	}
	replace.Flags().BoolVar(&acceptLockfiles, "accept-lockfiles", false, "allow packages that the lockfiles have gained since the Mission began")
	return replace
}
