package main

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/egress-pep/egress-pep/internal/proxy/template"

	"github.com/spf13/cobra"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/base/usage"
	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
	"github.com/egress-pep/egress-pep/internal/control/admin"
	"github.com/egress-pep/egress-pep/permits"
)

func adminCommand(a *app) *cobra.Command {
	return group("admin", "Manage who may use the admin API",
		group("token", "Make, list and revoke admin tokens, on the gateway's machine",
			tokenCreateCommand(a), tokenListCommand(a), tokenRevokeCommand(a)),
		whoAmICommand(a))
}

func tokenCreateCommand(a *app) *cobra.Command {
	var role, expiresIn string
	var templates []string
	var noSelfApproval bool
	command := &cobra.Command{
		Use:   "create NAME --role ROLE",
		Short: "Make an admin token, and print it once",
		Long: `Make a token for the admin API of every gateway on this store. It is printed once.
NAME is the actor on record for all that is done with it.

  viewer    reads Missions, the list of approvals, records and metrics
  approver  also reads held requests, and approves or denies them
  admin     also creates, changes and ends Missions, and issues permits
  launcher  only starts Missions from its templates, and sees and ends its own`,
		Example: `  export EGRESS_PEP_ADMIN_TOKEN=$(egress-pep admin token create alice --role approver --expires-in 30d)`,
		Args:    cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) (err error) {
			request := permits.AdminTokenRequest{Name: args[0], Role: permits.Role(role), Templates: permits.Templates(strings.Join(templates, ",")), NoSelfApproval: noSelfApproval}
			if role == "" {
				return usagef("--role is missing; choose viewer, approver or admin")
			}
			if command.Flags().Changed("expires-in") {
				if request.Lifetime, err = parseLifetime(expiresIn); err != nil {
					return err
				}
			}
			if err := request.Check(); err != nil {
				return usage.Wrap(err)
			}
			return a.local.WithAuthority(command.Context(), func(authority *permits.Authority) error {
				for _, name := range templates {
					if _, err := template.Path(a.local.Loaded().TemplatesDir, name); err != nil {
						return err
					}
				}
				token, secret, err := authority.CreateAdminToken(command.Context(), request, actor())
				if err != nil {
					return err
				}
				if !a.json && isTerminal(a.stdout) {
					a.notef("the %s token of %s, which is not shown again:", token.Role, token.Name)
				}
				return a.print(struct {
					permits.AdminToken
					Token string `json:"token"`
				}{token, secret}, func(w io.Writer) { fmt.Fprintln(w, secret) })
			})
		},
	}
	command.Flags().StringVar(&role, "role", "", "viewer, approver, admin or launcher")
	command.Flags().StringSliceVar(&templates, "template", nil, "a launcher may start Missions from the template of this `name`")
	command.Flags().BoolVar(&noSelfApproval, "no-self-approval", false, "bar it from approving for the Missions that it made")
	command.Flags().StringVar(&expiresIn, "expires-in", "", "how long it lasts, such as 12h or 30d (default: until it is revoked)")
	_ = command.RegisterFlagCompletionFunc("role", cobra.FixedCompletions([]string{"viewer", "approver", "admin", "launcher"}, cobra.ShellCompDirectiveNoFileComp)) // the flag exists
	return command
}

// parseLifetime reads a length of time as the files write it, days included.
func parseLifetime(text string) (lifetime time.Duration, err error) {
	const tenYears = 3650 * 24 * time.Hour
	node, err := yamlfile.Parse("", fmt.Appendf(nil, "%q", text))
	if err == nil {
		lifetime, err = yamlfile.Duration(time.Second, tenYears)(node)
	}
	if err != nil {
		return 0, usagef("--expires-in %s is not a length of time from 1s to 3650d; write it as 12h or 30d", safetext.Quote(text))
	}
	return lifetime, nil
}

func expiry(at time.Time) string {
	if at.IsZero() {
		return "never"
	}
	return localTime(at)
}

func tokenListCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "list",
		Short: "List admin tokens, oldest first",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return a.local.WithAuthority(command.Context(), func(authority *permits.Authority) error {
				tokens, err := authority.AdminTokens(command.Context())
				if err != nil {
					return err
				}
				return a.print(tokens, func(w io.Writer) {
					fmt.Fprintln(w, "NAME\tROLE\tSTATE\tCREATED\tBY\tEXPIRES")
					for _, t := range tokens {
						fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\t%s\n", t.Name, t.Role, t.State, localTime(t.CreatedAt), safetext.Line(t.CreatedBy), expiry(t.ExpiresAt))
					}
				})
			})
		},
	}
}

func tokenRevokeCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "revoke NAME",
		Short: "End an admin token on every gateway, and its open streams",
		Args:  cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			return a.local.WithKillSwitch(command.Context(), func(authority *permits.Authority) error {
				token, err := authority.RevokeAdminToken(command.Context(), args[0], actor())
				if err != nil {
					return err
				}
				return a.print(token, func(w io.Writer) { fmt.Fprintf(w, "the token of %s is %s\n", token.Name, token.State) })
			})
		},
	}
}

func whoAmICommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "whoami",
		Short: "Print the name and the role that --server knows your token by",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if !a.server.given() {
				return usagef("whoami asks a server; name it with --server or %s", serverVariable)
			}
			client, err := a.connect()
			if err != nil {
				return err
			}
			caller, err := client.WhoAmI(command.Context())
			if err != nil {
				return err
			}
			return printed(&a.output, func(w io.Writer, c admin.Caller) {
				fmt.Fprintf(w, "Name:\t%s\nRole:\t%s\nExpires:\t%s\n", safetext.Line(c.Name), safetext.Line(string(c.Role)), expiry(c.ExpiresAt))
			})(caller)
		},
	}
}
