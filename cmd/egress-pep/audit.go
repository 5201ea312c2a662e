package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/egress-pep/egress-pep/audit"
	"github.com/egress-pep/egress-pep/internal/evidence"
	"github.com/egress-pep/egress-pep/internal/store"
	"github.com/egress-pep/egress-pep/internal/visible"
	"github.com/egress-pep/egress-pep/permits"
)

func (a *app) auditCommand() *cobra.Command {
	return group("audit", "Read and verify the audit log", a.auditShowCommand(), a.auditVerifyCommand(), a.auditCapabilitiesCommand())
}

func (a *app) auditShowCommand() *cobra.Command {
	var query audit.Query
	command := &cobra.Command{
		Use:   "show",
		Short: "Print the records, oldest first; with --json, one object a line",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			ctx, stop := signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			out := bufio.NewWriter(a.stdout)
			err := a.withAuthority(ctx, func(authority *permits.Authority) error {
				return audit.Read(ctx, authority.AuditOptions().Dir, query, func(entry audit.Entry) error {
					if a.printEntry(out, entry); query.Follow {
						return out.Flush()
					}
					return nil
				})
			})
			if query.Follow && errors.Is(err, context.Canceled) {
				err = nil
			}
			return errors.Join(err, out.Flush())
		},
	}
	command.Flags().StringVar(&query.MissionID, "mission", "", "only the records of the Mission with this `id`")
	command.Flags().BoolVarP(&query.Follow, "follow", "f", false, "wait for more")
	_ = command.RegisterFlagCompletionFunc("mission", a.completeMissionID) // the flag exists
	return command
}

func (a *app) printEntry(w io.Writer, entry audit.Entry) {
	if a.json {
		fmt.Fprintf(w, "%s\n", visible.JSON(entry.Line))
		return
	}
	fmt.Fprintf(w, "%5d  %s  %-30s  %s\n", entry.Seq, entry.Time.Local().Format("2006-01-02 15:04:05"),
		visible.Short(cmp.Or(entry.MissionID, "-")), oneLine(evidence.Summarize(entry.Type, entry.Line)))
}

func (a *app) auditVerifyCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "verify",
		Short: "Check that no record was edited, dropped, reordered or cut off",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			// A mistyped directory must not pass as an intact, empty log.
			_, stateDir, err := a.locate()
			if err != nil {
				return err
			}
			if !isThere(filepath.Join(stateDir, store.FileName), os.FileMode.IsRegular) {
				return fmt.Errorf("%s has no store, so there is no checkpoint to verify a log against; check --state-dir", stateDir)
			}
			return a.withAuthority(command.Context(), func(authority *permits.Authority) error {
				report, err := audit.Verify(command.Context(), authority.AuditOptions())
				if _, broken := errors.AsType[*audit.BrokenError](err); err != nil && !broken {
					return err
				}
				return a.printReport(report, err == nil)
			})
		},
	}
}

func (a *app) printReport(report audit.Report, intact bool) error {
	out := struct {
		OK bool `json:"ok"`
		audit.Report
	}{intact, report}
	err := a.print(out, func(w io.Writer) {
		for _, fault := range report.Breaks {
			fmt.Fprintf(w, "broken: %s\n", visible.Message(fault.Error()))
		}
		if intact {
			fmt.Fprintf(w, "ok: %s in an unbroken chain, with a signed checkpoint at record %d\n", visible.Count(int64(report.Records), "record"), report.Checkpoint)
		}
		if report.Crashes > 0 || report.TornBytes > 0 {
			fmt.Fprintln(w, "A writer died in mid-record; nothing that it had acknowledged is lost.")
		}
	})
	if err == nil && !intact {
		return errReported
	}
	return err
}
