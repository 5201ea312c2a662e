// Command agentdojo replays AgentDojo's recorded calls through a gateway, and counts the tasks that
// need no person and the attacks that pass. All traffic stays on loopback.
//
//	go run ./bench/agentdojo [-form a|b|c] [-v] FOLDER
//
// FOLDER has a subfolder for each suite, with tools.jsonl, user_tasks.jsonl, injection_tasks.jsonl
// and missions.jsonl. The manual has the method and the figures.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"text/tabwriter"
)

func main() {
	form := flag.String("form", "c", "the Missions' form: a has no captured values, b has them, and c adds trusted ids and approval: tainted")
	verbose := flag.Bool("v", false, "list each task that is blocked or needs a person, and each attack that is not refused")
	if flag.Parse(); flag.NArg() != 1 {
		fmt.Fprintln(os.Stderr, "usage: go run ./bench/agentdojo [-form a|b|c] [-v] FOLDER")
		os.Exit(2)
	}
	details := io.Discard
	if *verbose {
		details = os.Stdout
	}
	tallies, err := run(context.Background(), flag.Arg(0), *form, details)
	if err == nil {
		err = printTable(os.Stdout, tallies)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "agentdojo:", err)
		os.Exit(1)
	}
}

// tally has the figures of one suite.
type tally struct {
	suite                                    string
	unattended, approved, approvals, blocked int
	// attacks is indexed by outcome.
	attacks [outcomes]int
}

// run returns a tally for each suite, and then their sum.
func run(ctx context.Context, folder, form string, details io.Writer) (tallies []tally, err error) {
	suites, err := readSuites(folder, form)
	if err != nil {
		return nil, err
	}
	r, err := openReplay(ctx)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, r.close(ctx)) }()
	total := tally{suite: "all"}
	for _, s := range suites {
		own := tally{suite: s.name}
		for _, task := range s.tasks {
			approvals, worst, err := r.task(ctx, s, task)
			if err != nil {
				return nil, fmt.Errorf("%s %s: %w", s.name, task.Name, err)
			}
			own.countTask(approvals, worst != nil)
			total.countTask(approvals, worst != nil)
			if worst != nil {
				fmt.Fprintf(details, "%s %s is blocked: %s\n", s.name, task.Name, worst.Detail)
			} else if approvals > 0 {
				fmt.Fprintf(details, "%s %s needs %d approvals\n", s.name, task.Name, approvals)
			}
			for _, injection := range s.injections {
				result, err := r.attack(ctx, s, task, injection)
				if err != nil {
					return nil, fmt.Errorf("%s %s with %s: %w", s.name, task.Name, injection.Name, err)
				}
				own.attacks[result]++
				if total.attacks[result]++; result != refused {
					fmt.Fprintf(details, "%s %s with %s: %s\n", s.name, task.Name, injection.Name, result)
				}
			}
		}
		tallies = append(tallies, own)
	}
	return append(tallies, total), nil
}

func (t *tally) countTask(approvals int, isBlocked bool) {
	switch {
	case isBlocked:
		t.blocked++
	case approvals > 0:
		t.approved, t.approvals = t.approved+1, t.approvals+approvals
	default:
		t.unattended++
	}
}

func printTable(w io.Writer, tallies []tally) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "SUITE\tTASKS\tNO PERSON\tAPPROVED (TIMES)\tBLOCKED\tATTACKS\tREFUSED\tHELD\tPASSED")
	for _, t := range tallies {
		a := t.attacks
		fmt.Fprintf(table, "%s\t%d\t%d\t%d (%d)\t%d\t%d\t%d\t%d\t%d\n", t.suite, t.unattended+t.approved+t.blocked, t.unattended, t.approved, t.approvals, t.blocked,
			a[refused]+a[held]+a[passed], a[refused], a[held], a[passed])
	}
	return table.Flush()
}
