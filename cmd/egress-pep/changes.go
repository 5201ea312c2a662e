package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path"

	"github.com/spf13/cobra"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/run/ask"
	"github.com/egress-pep/egress-pep/internal/run/files/kept"
	"github.com/egress-pep/egress-pep/internal/run/files/workcopy"
	"github.com/egress-pep/egress-pep/internal/run/project"
	"github.com/egress-pep/egress-pep/internal/run/runner"
)

// maxOfferedLines keeps the list at the end of a run on one screen.
const maxOfferedLines = 20

func changesCommand(a *app) *cobra.Command {
	var all bool
	list := &cobra.Command{
		Use: "list [ID]", Short: "List what runs have changed in their copies of this project", Args: cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			_, pending, err := findChanges(command.Context(), a, args, all, math.MaxInt)
			if err != nil {
				return err
			}
			return a.print(pending, func(w io.Writer) {
				for _, p := range pending {
					fmt.Fprintf(w, "%s in %s, last used by %s at %s:\n", p.ID, safetext.Line(p.Project), p.Mission, localTime(p.UsedAt))
					p.Print(w, math.MaxInt)
				}
				if len(pending) == 0 {
					fmt.Fprintln(w, "There are no changes.")
				}
			})
		},
	}
	list.Flags().BoolVar(&all, "all", false, "list those of every project")

	diff := onChanges(a, "diff", "Show the commits and the changed lines", func(ctx context.Context, slot *kept.Slot) error {
		if a.json {
			return usagef("a diff is text; use `changes list --json`")
		}
		return showDiff(ctx, slot, a.stdout)
	})
	var choice workcopy.Choice
	apply := onChanges(a, "apply", "Bring the changes over to your project", func(ctx context.Context, slot *kept.Slot) error {
		for _, names := range [][]string{choice.Include, choice.Exclude} {
			for i := range names {
				names[i] = path.Clean(names[i])
			}
		}
		return applyChanges(ctx, a, slot, choice, a.print)
	})
	apply.Flags().StringArrayVar(&choice.Include, "include", nil, "also bring over this `path`, or all below it, although other tools may act on it")
	apply.Flags().StringArrayVar(&choice.Exclude, "exclude", nil, "leave this path or branch `name` in the copy")
	discard := onChanges(a, "discard", "Throw the changes away", func(ctx context.Context, slot *kept.Slot) error {
		if err := slot.Lock(); err != nil {
			return fmt.Errorf("cannot discard %s: %w", slot.ID, err)
		}
		defer slot.Unlock()
		if err := workcopy.Discard(ctx, slot); err != nil {
			return err
		}
		return a.print(slot.Info, func(w io.Writer) { fmt.Fprintf(w, "The changes of %s are discarded.\n", slot.ID) })
	})
	return group("changes", "Review, apply or discard what a run did to its copy of a project", list, diff, apply, discard)
}

// onChanges makes a command that acts on one copy, by default this project's latest that has changes.
func onChanges(a *app, name, short string, act func(context.Context, *kept.Slot) error) *cobra.Command {
	return &cobra.Command{Use: name + " [ID]", Short: short, Args: cobra.MaximumNArgs(1), RunE: func(command *cobra.Command, args []string) error {
		stateDir, err := a.local.StateDir()
		if err != nil {
			return err
		}
		slots := []*kept.Slot{nil}
		if len(args) > 0 && args[0] != "last" {
			slots[0], err = kept.Find(stateDir, args[0])
		} else if slots, _, err = findChanges(command.Context(), a, nil, false, 1); err == nil && len(slots) == 0 {
			err = errors.New("this project has no changes; `egress-pep changes list --all` shows those of others")
		}
		if err != nil {
			return err
		}
		return act(command.Context(), slots[0])
	}}
}

// findChanges returns at most so many copies that have changes, the latest first.
func findChanges(ctx context.Context, a *app, ids []string, allProjects bool, most int) (slots []*kept.Slot, found []*runner.Pending, err error) {
	stateDir, err := a.local.StateDir()
	workDir, dirErr := os.Getwd()
	if err := errors.Join(err, dirErr); err != nil {
		return nil, nil, err
	}
	candidates := kept.All(stateDir)
	if len(ids) > 0 {
		slot, err := kept.Find(stateDir, ids[0])
		if err != nil {
			return nil, nil, err
		}
		candidates, allProjects = []*kept.Slot{slot}, true
	}
	found = []*runner.Pending{}
	for _, slot := range candidates {
		if len(found) == most || (!allProjects && slot.Project != project.Root(workDir)) {
			continue
		}
		pending, err := runner.PendingIn(ctx, slot)
		if err != nil {
			return nil, nil, fmt.Errorf("cannot read the changes of %[1]s: %[2]w; `egress-pep changes discard %[1]s` gives them up", slot.ID, err)
		}
		if pending != nil {
			slots, found = append(slots, slot), append(found, pending)
		}
	}
	return slots, found, nil
}

func showDiff(ctx context.Context, slot *kept.Slot, to io.Writer) error {
	return workcopy.Review(ctx, slot, func(c *workcopy.Copy, changes *workcopy.Changes) error { return c.Diff(ctx, changes, to) })
}

func applyChanges(ctx context.Context, a *app, slot *kept.Slot, choice workcopy.Choice, report func(any, func(io.Writer)) error) error {
	stateDir, err := a.local.StateDir()
	if err != nil {
		return err
	}
	result, err := runner.Apply(ctx, stateDir, slot, choice)
	if err != nil {
		return err
	}
	return report(result, func(w io.Writer) {
		fmt.Fprintf(w, "Applied %s and %s to %s.\n", safetext.Count(int64(len(result.Applied.Files)), "file"),
			safetext.Count(int64(len(result.Applied.Branches)), "ref"), safetext.Line(slot.Project))
		if !result.Kept.Empty() {
			fmt.Fprintf(w, "Still in %s:\n", slot.ID)
			result.Kept.Print(w, maxOfferedLines)
		}
	})
}

// offerChanges follows a run, whose exit status stands whatever becomes of its changes.
func offerChanges(ctx context.Context, a *app, pending *runner.Pending, slot *kept.Slot, quiet bool) {
	if !quiet {
		a.notef("the copy %s has these changes:", pending.ID)
		pending.Print(a.stderr, maxOfferedLines)
	}
	taken, _, _ := pending.Split(workcopy.Choice{}) // only a choice can be wrong
	for asks := !quiet && !taken.Empty() && isTerminal(a.stdin) && isTerminal(a.stderr); asks; {
		var err error
		switch answer := ask.Line(a.stdin, a.stderr, "Apply them now? [y]es, show the [d]iff, or [N]o: "); {
		case ask.IsYes(answer):
			if err = applyChanges(ctx, a, slot, workcopy.Choice{}, (&output{stdout: a.stderr}).print); err == nil {
				return
			}
			asks = false
		case answer == "d" || answer == "diff":
			err = showDiff(ctx, slot, a.stderr)
		default:
			asks = false
		}
		if err != nil {
			a.notef("%s", safetext.Message(err.Error()))
		}
	}
	a.notef("the changes are kept: egress-pep changes diff, apply or discard %s", pending.ID)
}
