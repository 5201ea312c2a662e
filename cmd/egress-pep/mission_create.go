package main

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/control/admin"
	"github.com/egress-pep/egress-pep/internal/control/serve"
	"github.com/egress-pep/egress-pep/internal/decide"
	"github.com/egress-pep/egress-pep/internal/proxy/clientenv"
	"github.com/egress-pep/egress-pep/permits"
)

// proposalFlags are what create and replace share.
type proposalFlags struct{ key string }

func (f *proposalFlags) register(command *cobra.Command) {
	command.Flags().StringVar(&f.key, "idempotency-key", "", "a `name` for this creation; a repeat under it gives the same Mission, and makes no other")
}

func (f *proposalFlags) read(a *app, command *cobra.Command, path string) (p permits.Proposal, err error) {
	if p.Approver = actor(); !command.Flags().Changed("template") {
		p, err = readProposal(a, path)
	}
	if err == nil && command.Flags().Changed("idempotency-key") {
		p.Once, err = admin.OnceName(p.Approver, f.key)
	}
	return p, err
}

func createCommand(a *app) *cobra.Command {
	var flags proposalFlags
	var launch launchFlags
	var parent, source, bundle string
	command := &cobra.Command{
		Use:   "create {FILE | --template NAME}",
		Short: "Approve a Mission, and print its token and a sandbox's variables",
		Long: `Approve a Mission for a gateway that "serve" runs. The token is shown once.
The output is a shell script: eval "$(egress-pep mission create mission.yaml)"`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if (len(args) == 1) == (launch.Template != "") {
				return usagef("give one Mission file, or --template NAME")
			}
			proposal, err := flags.read(a, command, strings.Join(args, ""))
			if err := cmp.Or(err, launch.read()); err != nil {
				return err
			}
			if proposal.Parent = parent; command.Flags().Changed("parent") && parent == "" {
				return usagef("--parent is empty; give the parent Mission's id")
			}
			if command.Flags().Changed("source") {
				if proposal.Source, err = netip.ParseAddr(source); err != nil {
					return usagef("--source %s is not an IP address; give the sandbox's, such as 172.30.0.10", safetext.Quote(source))
				}
			}
			return either(command.Context(), a, a.local.WithAdmission,
				func(authority *permits.Authority, ctx context.Context) (admin.Attachment, error) {
					return createLocally(ctx, a, authority, proposal, launch, bundle)
				},
				func(client *admin.Client, ctx context.Context) (admin.Attachment, error) {
					return createOnServer(ctx, client, proposal, launch, flags.key, bundle)
				},
				func(out admin.Attachment) error { return printAttachment(a, out, launch.forContainer) })
		},
	}
	flags.register(command)
	launch.register(command)
	command.Flags().StringVar(&parent, "parent", "", "make it a child of the Mission with this `id`")
	command.Flags().StringVar(&source, "source", "", "bind connections and DNS queries from this `address` to it")
	command.Flags().StringVar(&bundle, "ca-bundle", "", "write the CA bundle to this `file` (default: in the state directory, or with --server in the user's cache)")
	return command
}

// createLocally does what can fail first, so that no Mission is left with an unseen token.
func createLocally(ctx context.Context, a *app, authority *permits.Authority, proposal permits.Proposal, launch launchFlags, bundle string) (out admin.Attachment, err error) {
	if err := launch.Apply(&proposal, a.local.Loaded().TemplatesDir); err != nil {
		return out, err
	}
	certificate, err := readCA(a)
	if err != nil {
		return out, err
	}
	if bundle, err = writeTrustBundle(cmp.Or(bundle, filepath.Join(authority.StateDir(), "ca-bundle.pem")), certificate); err != nil {
		return out, err
	}
	address, err := serve.ProxyAddress(ctx, a.local.Loaded(), authority)
	if err != nil {
		return out, err
	}
	created, err := besideGateway(&a.output, a.local.Loaded()).Create(ctx, authority, proposal)
	if out = admin.Attach(created, created.ProxyURL(address), bundle); err == nil && launch.forContainer {
		out.AddPlaceholders(ctx, authority, a.local.Loaded())
	}
	return out, err
}

// createOnServer names the bundle after its CA, so that those of several servers can lie side by side.
func createOnServer(ctx context.Context, client *admin.Client, proposal permits.Proposal, launch launchFlags, key, bundle string) (out admin.Attachment, err error) {
	certificate, err := client.CA(ctx)
	if err != nil {
		return out, err
	}
	if bundle == "" {
		cache, err := os.UserCacheDir()
		if err != nil {
			return out, usagef("there is no cache directory for the CA bundle; name a file with --ca-bundle")
		}
		bundle = filepath.Join(cache, "egress-pep", fmt.Sprintf("ca-bundle-%.8x.pem", sha256.Sum256(certificate)))
	}
	if bundle, err = writeTrustBundle(bundle, certificate); err != nil {
		return out, err
	}
	theirs, err := client.Create(ctx, proposal, launch.Launch, key, map[bool]string{true: bundle}[launch.forContainer])
	// The names go into a shell unquoted, so they are this program's and not the server's. A placeholder's is quoted.
	out = admin.Attach(theirs.Created, theirs.ProxyURL, bundle)
	for name, value := range theirs.Env {
		if launch.forContainer && value == decide.Placeholder {
			out.Env[name] = value
		}
	}
	return out, err
}

// writeTrustBundle returns the path as a program in another directory needs it.
func writeTrustBundle(path string, certificate []byte) (string, error) {
	path, err := filepath.Abs(path)
	if err == nil {
		err = writeCertificates(path, clientenv.TrustBundle(certificate))
	}
	if err != nil {
		return "", fmt.Errorf("cannot write the CA bundle: %w; name another file with --ca-bundle", err)
	}
	return path, nil
}

func printAttachment(a *app, out admin.Attachment, forContainer bool) error {
	a.local.WarnOf(out.Created)
	if out.Repeated {
		a.notef("the key has been used, so this is the Mission that it made then")
	}
	return a.print(out, func(w io.Writer) {
		if forContainer {
			printContainerArgs(w, out)
			return
		}
		state := string(out.State)
		if !out.State.Ended() {
			state += " until " + localTime(out.ExpiresAt)
		}
		fmt.Fprintf(w, "# Mission %s is %s.\n", safetext.Line(out.ID), safetext.Line(state))
		fmt.Fprintln(w, "# Give these to the agent. The token in them is not shown again.")
		for _, name := range slices.Sorted(maps.Keys(out.Env)) {
			fmt.Fprintf(w, "export %s='%s'\n", name, strings.ReplaceAll(out.Env[name], "'", `'\''`))
		}
	})
}
