package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/egress-pep/egress-pep/audit"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/control/logs"
	"github.com/egress-pep/egress-pep/internal/record/bundle"
	"github.com/egress-pep/egress-pep/permits"
)

func auditVerifyCommand(a *app) *cobra.Command {
	var keyFile string
	var fleet fleetFlags
	command := &cobra.Command{
		Use:   "verify [BUNDLE --key FILE]",
		Short: "Check that no record of the log, or of a bundle, was edited, dropped, reordered or cut off",
		Long: `Check that no record was edited, dropped, reordered or cut off.

Without an argument, this checks the state directory's log. On a fleet it also checks
those that --log names, and fails if the store knows of any other.

With a BUNDLE from "audit export" ("-" for standard input), it needs only the public
keys from "audit keys", and reads no state directory or config.`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			switch {
			case len(args) == 0 && command.Flags().Changed("key"):
				return usagef("--key is for a bundle; name one, or leave --key out to verify the log")
			case len(args) == 0:
				return verifyLog(command.Context(), a, &fleet)
			case fleet.given():
				return usagef("a bundle is checked by itself; leave out every flag but --key")
			case keyFile == "":
				return usagef("a bundle cannot vouch for itself; get the output of `egress-pep audit keys` from the gateway's operator, and name it with --key")
			}
			return verifyBundle(a, args[0], keyFile)
		},
	}
	command.Flags().StringVar(&keyFile, "key", "", "the `file` of public keys to trust: a JWK Set, a JWK or PEM")
	fleet.addTo(command)
	return command
}

func verifyLog(ctx context.Context, a *app, fleet *fleetFlags) error {
	return a.local.WithExistingAuthority(ctx, func(authority *permits.Authority) error {
		if a.local.Loaded().Store.IsFleet() {
			report, err := logs.VerifyFleet(ctx, a.local, authority, fleet.FleetOptions)
			if err != nil {
				return err
			}
			return failUnless(report.OK, a.print(report, func(w io.Writer) { describeFleet(w, report, fleet) }))
		} else if fleet.given() {
			return usagef("--log, --without, --partial and --checkpoints are for a fleet; name its config with --config")
		}
		report, ok, err := logs.Verify(ctx, authority.AuditOptions())
		if err != nil {
			return err
		}
		out := struct {
			OK bool `json:"ok"`
			audit.Report
		}{ok, report}
		return failUnless(out.OK, a.print(out, func(w io.Writer) { describeLog(w, report) }))
	})
}

func describeLog(w io.Writer, report audit.Report) {
	for _, fault := range report.Breaks {
		fmt.Fprintf(w, "broken: %s\n", safetext.Message(fault.Error()))
	}
	switch records := safetext.Count(int64(report.Records), "record"); {
	case len(report.Breaks) > 0:
	case report.Checkpoint == 0:
		fmt.Fprintf(w, "ok: %s in an unbroken chain, but the store has no checkpoint, so a cut would not show\n", records)
	default:
		fmt.Fprintf(w, "ok: %s in an unbroken chain, with a signed checkpoint at record %d\n", records, report.Checkpoint)
	}
	describeCut(w, report.Pruned)
	if report.Crashes > 0 {
		fmt.Fprintf(w, "The log records that %s crashed. %s\n", safetext.Count(int64(report.Crashes), "writer"), afterCrash)
	}
	if report.UnrecordedCrashes > 0 {
		fmt.Fprintf(w, "%s crashed, which the next writer will record. %s\n", safetext.Count(int64(report.UnrecordedCrashes), "writer"), afterCrash)
	}
}

const afterCrash = "A crash loses no decision on a write, but may lose the last reads, refusals and outcomes."

func verifyBundle(a *app, path, keyFile string) error {
	keys, err := readPublicKeys(keyFile)
	if err != nil {
		return usagef("cannot use the key file %s: %w", keyFile, err)
	}
	file := a.stdin
	if path != "-" {
		if file, err = os.Open(path); err != nil {
			return usagef("cannot read the bundle: %w", err)
		}
		defer file.Close()
	}
	report, err := bundle.Verify(file, keys)
	if err != nil {
		return usagef("cannot read the bundle: %w", err)
	}
	out := struct {
		OK bool `json:"ok"`
		*bundle.Summary
		Breaks []bundle.Fault `json:"breaks,omitempty"`
	}{OK: len(report.Faults) == 0, Breaks: report.Faults}
	if out.OK {
		out.Summary = &report.Summary
	}
	return failUnless(out.OK, a.print(out, func(w io.Writer) {
		for _, fault := range report.Faults {
			fmt.Fprintf(w, "broken: %s\n", safetext.Message(fault.String()))
		}
		if out.OK {
			describeBundle(w, "ok:", report.Summary)
		}
	}))
}

func readPublicKeys(path string) (bundle.Keys, error) {
	content, err := readSmallFile(path)
	if err != nil {
		return nil, err
	}
	return bundle.ParseKeys(content)
}

func describeBundle(w io.Writer, lead string, s bundle.Summary) {
	whose := "the Mission " + safetext.Short(s.MissionID)
	if s.Missions > 1 {
		whose += " and " + safetext.Count(int64(s.Missions-1), "descendant")
	}
	fmt.Fprintf(w, "%s %s of %s, signed by the key %s\n", lead, safetext.Count(s.Records, "record"), whose, safetext.Short(s.KeyID))
	fmt.Fprintf(w, "The bundle covers the log up to record %d, as of %s; the checkpoint is at record %d.\n", s.Head, s.ExportedAt.Format(time.RFC3339), s.Checkpoint)
	if len(s.OtherLogs) > 0 {
		fmt.Fprintf(w, "It is of the log %s alone. The Mission may also have records in %s; each has a bundle of its own.\n", logs.ListNames(append([]string{s.Log}, s.MoreLogs...)), logs.ListNames(s.OtherLogs))
	} else if len(s.MoreLogs) > 0 {
		fmt.Fprintf(w, "Those figures are of the log %s. The bundles of %s follow, and so the file covers the whole fleet.\n", safetext.Short(s.Log), logs.ListNames(s.MoreLogs))
	}
	if s.Crashes > 0 {
		fmt.Fprintf(w, "%s of the log crashed in its time. %s\n", safetext.Count(int64(s.Crashes), "writer"), afterCrash)
	}
}
