package main

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/control/admin"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/registry"
)

func checkCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "check FILE",
		Short: "Say in plain words what a Mission file allows, and whether it would be admitted",
		Args:  cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			file, _, err := checkMission(a, args[0])
			if err != nil {
				return err
			}
			manifest := file.Manifest
			out := struct {
				*mission.Spec
				ExpiresIn string            `json:"expires_in"`
				Admission registry.Manifest `json:"admission"`
				Advice    string            `json:"advice,omitempty"`
				Warnings  []string          `json:"warnings,omitempty"`
			}{file.Spec, safetext.Duration(file.Spec.Lifetime()), manifest, file.Advice, captureWarnings(file.Spec)}
			err = a.print(out, func(w io.Writer) {
				fmt.Fprintf(w, "Goal:\t%s\nLasts:\t%s\n", safetext.Line(cmp.Or(file.Spec.Goal, "(none)")), out.ExpiresIn)
				fmt.Fprintf(w, "Tools:\t%s\nLegs:\t%s\n", safetext.Line(cmp.Or(strings.Join(manifest.Tools, ", "), "none")), manifest.Legs)
				printDescription(w, admin.Describe(file.Spec, manifest.Legs))
				printCautions(w, file.Spec, manifest.Legs)
				for _, warning := range out.Warnings {
					fmt.Fprintf(w, "\nWarning: %s.\n", warning)
				}
				printVersion1(w, file.Spec)
				if manifest.Allowed && out.Advice != "" {
					fmt.Fprintf(w, "\nIt is admitted only because lethal_trifecta_enforcement is %s: %s\n", manifest.Mode, out.Advice)
				}
			})
			if err == nil && !manifest.Allowed {
				a.notef("%s would be refused, with %s: %s", args[0], mission.CapabilityMatrixRefusal, out.Advice)
				return errReported
			}
			return err
		},
	}
}

func printDescription(w io.Writer, d admin.Description) {
	for _, term := range d.Terms {
		fmt.Fprintf(w, "%s:\t%s\n", term.Name, term.Text)
	}
	if len(d.Allows) == 0 {
		fmt.Fprintln(w, "\nIt has no grants, so it allows nothing.")
		return
	}
	fmt.Fprintln(w, "\nIt allows this, and nothing else:")
	for _, allowed := range d.Allows {
		fmt.Fprintf(w, "  %s\n", strings.Join(append([]string{allowed.Summary}, allowed.Rules...), "\n      "))
	}
}
