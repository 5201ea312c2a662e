package main

import (
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/egress-pep/egress-pep/internal/record/evidence"
	"github.com/egress-pep/egress-pep/internal/run/files/system"
	"github.com/egress-pep/egress-pep/internal/run/project"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/permits"
)

// resolveIDs replaces the start of an id, or "last", wherever a command takes a Mission's or an approval's. A server does that for itself.
func resolveIDs(a *app, command *cobra.Command, args []string) (err error) {
	if a.server.given() || runsSandbox(command) || command.Name() == "doctor" {
		return nil
	}
	ctx, group := command.Context(), ""
	if command.HasParent() {
		group = command.Parent().Name()
	}
	resolve := func(id string) (whole string, err error) {
		if id == "" || evidence.IsWholeID(id) {
			return id, nil
		}
		err = a.local.WithKillSwitch(ctx, func(authority *permits.Authority) (err error) {
			if group == "approvals" {
				whole, err = authority.ResolveApproval(ctx, id)
			} else {
				whole, err = authority.ResolveMission(ctx, id, currentProject())
			}
			return err
		})
		// The command says in its own way that there is no such thing, and the log may have what the store has not.
		if _, ambiguous := errors.AsType[*mission.Refusal](err); err != nil && !ambiguous {
			return id, nil
		}
		return whole, err
	}
	if usage := strings.Fields(command.Use); len(args) > 0 && len(usage) > 1 && strings.Trim(usage[1], "{") == "ID" && slices.Contains([]string{"mission", "approvals", "permit"}, group) {
		args[0], err = resolve(args[0])
	}
	for _, name := range []string{"mission", "parent"} {
		if flag := command.Flags().Lookup(name); err == nil && flag != nil && flag.Changed {
			var id string
			if id, err = resolve(flag.Value.String()); err == nil {
				err = flag.Value.Set(id)
			}
		}
	}
	return err
}

// currentProject returns "" if the working directory is gone.
func currentProject() string {
	dir, err := os.Getwd()
	if err != nil {
		return ""
	}
	return project.Root(system.Resolved(dir))
}
