package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/registry"
)

func registryCommand(a *app) *cobra.Command {
	check := &cobra.Command{
		Use:     "check TOOL...",
		Short:   "Say whether a chain of tools holds the lethal trifecta",
		Example: "  egress-pep registry check fs.read web.fetch",
		RunE: func(_ *cobra.Command, chain []string) error {
			loaded, matrix, err := a.local.Matrix()
			if err != nil {
				return err
			}
			verdict := matrix.Check(chain, loaded.Enforcement)
			err = a.print(verdict, func(w io.Writer) {
				var tools []registry.Tool
				for _, name := range chain {
					tools = append(tools, matrix.Lookup(name))
				}
				printMatrix(w, tools)
				fmt.Fprintf(w, "\n%s: %s; legs: %s\n", map[bool]string{true: "allowed", false: "refused"}[verdict.Allowed], verdict.Reason, verdict.Triggered)
			})
			return failUnless(verdict.Allowed, err)
		},
	}
	accept := &cobra.Command{
		Use:   "accept",
		Short: "Accept this project's capability files, which changed during a run",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			log, workDir, err := a.local.Written()
			if err != nil {
				return err
			}
			files, err := log.Unaccepted(workDir)
			if err := errors.Join(err, log.Accept(workDir)); err != nil {
				return err
			}
			return a.print(append([]string{}, files...), func(w io.Writer) {
				fmt.Fprintf(w, "Accepted %s.\n", cmp.Or(safetext.Line(strings.Join(files, ", ")), "nothing new"))
			})
		},
	}
	list := &cobra.Command{
		Use:   "list",
		Short: "Print the capability matrix",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			_, matrix, err := a.local.Matrix()
			if err != nil {
				return err
			}
			return a.print(matrix.Tools(), func(w io.Writer) { printMatrix(w, matrix.Tools()) })
		},
	}
	return group("registry", "Look up tools' legs, and services' profiles", check, list, profilesCommand(a), accept)
}

func profilesCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "profiles",
		Short: "List the service profiles, with their inputs and operations",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			loaded, err := a.local.Config()
			if err != nil {
				return err
			}
			profiles := loaded.Profiles.List()
			return a.print(profiles, func(w io.Writer) {
				for _, profile := range profiles {
					fmt.Fprintf(w, "%s: %s\n", profile.Name, safetext.OneLine(profile.Description))
					printDescribed(w, "with", profile.Inputs)
					printDescribed(w, "allow", profile.Operations)
					fmt.Fprintln(w)
				}
			})
		},
	}
}

func printDescribed(w io.Writer, key string, descriptions map[string]string) {
	for _, name := range slices.Sorted(maps.Keys(descriptions)) {
		fmt.Fprintf(w, "  %s\t%s\t%s\n", key, name, safetext.OneLine(descriptions[name]))
	}
}

func printMatrix(w io.Writer, tools []registry.Tool) {
	fmt.Fprintln(w, "TOOL\tSOURCE\tPRIVATE DATA\tUNTRUSTED INPUT\tEXTERNAL COMM")
	for _, tool := range tools {
		cells := []string{safetext.Line(tool.Name), tool.Source}
		for _, leg := range []mission.Legs{mission.PrivateData, mission.UntrustedInput, mission.ExternalComm} {
			cells = append(cells, map[bool]string{true: "yes", false: "-"}[tool.Legs.Has(leg)])
		}
		fmt.Fprintln(w, strings.Join(cells, "\t"))
	}
}
