package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/control/admin"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/permits"
)

func allowCommand(a *app) *cobra.Command {
	var wanted permits.Allowance
	var missionID string
	command := &cobra.Command{
		Use:   "allow TARGET",
		Short: "Add a grant to a running Mission",
		Long: `Add a grant to a running Mission. TARGET is a URL, an operation of one of its profiles, or a package.
Nothing is cut or reset, and the rules and quotas that the Mission has still apply.`,
		Example: `  egress-pep allow https://docs.example.com
  egress-pep allow github.read_ci --remember
  egress-pep allow npm:left-pad`,
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) (err error) {
			ctx := command.Context()
			if wanted.Target = args[0]; !command.Flags().Changed("mission") {
				if missionID, err = soleMission(ctx, a, wanted.Remember); err != nil {
					return err
				} else if missionID == "" {
					return remember(ctx, a, wanted)
				}
			}
			return either(ctx, a, a.local.WithAdmission,
				func(authority *permits.Authority, ctx context.Context) (permits.Revision, error) {
					return besideGateway(&a.output, a.local.Loaded()).Allow(ctx, authority, missionID, wanted, actor())
				},
				func(client *admin.Client, ctx context.Context) (permits.Revision, error) {
					return client.Allow(ctx, missionID, wanted)
				},
				printed(&a.output, func(w io.Writer, made permits.Revision) {
					if made.Warning != "" {
						a.notef("warning: %s", made.Warning)
					}
					fmt.Fprintf(w, "Revision %d of %s allows: %s\n", made.Revision, made.MissionID, safetext.Line(made.Summary))
					if made.RememberedID != "" {
						fmt.Fprintf(w, "Later runs in the project get it too, as %s.\n", made.RememberedID)
					}
				}))
		},
	}
	flags := command.Flags()
	flags.StringVar(&missionID, "mission", "", "the Mission's `id` (default: the one that is active in this project)")
	flags.StringSliceVarP(&wanted.Methods, "method", "X", nil, "allow this `method` on the URL, with any parameters (default GET and HEAD)")
	flags.StringVar(&wanted.Credential, "credential", "", "send the config's credential of this `name` to the URL")
	flags.StringToStringVar(&wanted.With, "with", nil, "give the operation an input, as `NAME=VALUE`")
	flags.BoolVar(&wanted.Remember, "remember", false, "also allow it in later runs in the project")
	_ = command.RegisterFlagCompletionFunc("mission", completeMissionID(a)) // the flag exists
	return command
}

// soleMission returns this project's one Mission that has not ended, or else the one that belongs to no project.
// It returns "" if there is none and the grant is to be remembered here.
func soleMission(ctx context.Context, a *app, remembers bool) (id string, err error) {
	err = withMissions(ctx, a, func(all []mission.Record) error {
		found, here := map[string][]string{}, currentProject()
		for _, m := range all {
			if m.Parent == "" && !m.State.Ended() {
				found[m.Project] = append(found[m.Project], m.ID)
			}
		}
		ids := found[here]
		if ids == nil && remembers && !a.server.given() {
			return nil
		} else if ids == nil {
			ids = found[""]
		}
		switch len(ids) {
		case 0:
			return errors.New("no Mission is active in this project; name one with --mission, or add --remember to allow this in later runs")
		case 1:
			id = ids[0]
			return nil
		}
		return fmt.Errorf("%d Missions are active; name one with --mission, such as %s", len(ids), strings.Join(ids[:2], " or "))
	})
	return id, err
}

func remember(ctx context.Context, a *app, wanted permits.Allowance) error {
	return a.local.WithAdmission(ctx, func(authority *permits.Authority) error {
		kept, err := authority.Remember(ctx, currentProject(), wanted, actor())
		if err != nil {
			return err
		}
		return a.print(kept, func(w io.Writer) {
			fmt.Fprintf(w, "Later runs in %s get %s: %s\n", safetext.Line(kept.Project), kept.ID, safetext.Line(kept.Summary))
		})
	})
}

func rememberedCommand(a *app) *cobra.Command {
	var all bool
	list := &cobra.Command{
		Use: "list", Short: "List the grants that each run in this project starts with", Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return a.local.WithAuthority(command.Context(), func(authority *permits.Authority) error {
				kept, err := authority.ListRemembered(command.Context(), map[bool]string{false: currentProject()}[all])
				if err != nil {
					return err
				}
				return a.print(kept, func(w io.Writer) {
					fmt.Fprintln(w, "ID\tPROJECT\tSINCE\tALLOWS")
					for _, r := range kept {
						fmt.Fprintf(w, "%s\t%s\t%s\t%s\n", r.ID, safetext.Line(r.Project), r.CreatedAt.Local().Format(time.DateOnly), safetext.Line(r.Summary))
					}
				})
			})
		},
	}
	list.Flags().BoolVar(&all, "all", false, "list those of every project")
	remove := &cobra.Command{
		Use: "remove ID", Short: "Forget a grant; a Mission that has it keeps it", Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			return a.local.WithKillSwitch(command.Context(), func(authority *permits.Authority) error {
				gone, err := authority.Forget(command.Context(), args[0], actor())
				if err != nil {
					return err
				}
				return a.print(gone, func(w io.Writer) { fmt.Fprintf(w, "%s is forgotten: %s\n", gone.ID, safetext.Line(gone.Summary)) })
			})
		},
	}
	return group("remembered", "List or remove the grants that are remembered for projects", list, remove)
}
