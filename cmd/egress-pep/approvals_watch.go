package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/control/admin"
	"github.com/egress-pep/egress-pep/internal/run/question"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/permits"
)

const watchPoll = 200 * time.Millisecond

func approvalsWatchCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "watch",
		Short: "Show each request as it arrives, and ask for your answer",
		Long: `Show each request as it arrives, for a second terminal, and ask for your answer.
With --json, or without a terminal, it only prints them.`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			ctx, stop := untilInterrupted(command.Context())
			defer stop()
			// An answer may add a grant. A capability file that does not load must not keep the others from being given.
			open := a.local.WithAdmission
			if _, _, err := a.local.Matrix(); err != nil && !a.server.given() {
				open = a.local.WithAuthority
			}
			return withInbox(ctx, a, open, func(box inbox) error {
				if client, remote := box.(*admin.Client); remote {
					if err := client.Require(ctx, permits.Approver); err != nil {
						return err
					}
				}
				w := watcher{output: &a.output, box: box, shown: map[string]bool{}}
				if !a.json && isTerminal(a.stdin) {
					w.typed = readLines(a.stdin)
				}
				a.notef("watching for requests that need approval; Ctrl-C ends it")
				if err := w.watch(ctx); ctx.Err() == nil {
					return err
				}
				return nil
			})
		},
	}
}

// readLines closes its channel at the end of the input.
func readLines(from io.Reader) <-chan string {
	lines := make(chan string)
	go func() {
		defer close(lines)
		for input := bufio.NewScanner(from); input.Scan(); {
			lines <- strings.ToLower(strings.TrimSpace(input.Text()))
		}
	}()
	return lines
}

type watcher struct {
	*output
	box   inbox
	shown map[string]bool
	// typed is nil when nobody can answer.
	typed <-chan string
}

var errInputEnded = errors.New("the terminal's input has ended")

func (w *watcher) watch(ctx context.Context) error {
	for {
		// What is typed while no request is on screen answers nothing.
		if _, err := w.listen(ctx, watchPoll, false); err != nil {
			return ignore(err, errInputEnded)
		}
		waiting, err := w.box.Approvals(ctx, false)
		if err != nil {
			return err
		}
		if next := slices.IndexFunc(waiting, func(p permits.Approval) bool { return !w.shown[p.ID] }); next >= 0 {
			w.shown[waiting[next].ID] = true
			if err := w.present(ctx, waiting[next].ID); err != nil {
				return ignore(err, errInputEnded)
			}
		}
	}
}

func ignore(err, expected error) error {
	if errors.Is(err, expected) {
		return nil
	}
	return err
}

// listen waits for a while, or only until a line is typed if it wants one.
func (w *watcher) listen(ctx context.Context, while time.Duration, wantsLine bool) (*string, error) {
	for timeout := time.After(while); ; {
		select {
		case line, open := <-w.typed:
			if !open {
				return nil, errInputEnded
			}
			if wantsLine {
				return &line, nil
			}
		case <-timeout:
			return nil, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (w *watcher) present(ctx context.Context, id string) error {
	view, err := w.box.Approval(ctx, id)
	if err != nil {
		return err
	}
	if w.json {
		return writeJSON(w.stdout, view, "")
	}
	fmt.Fprintln(w.stdout, strings.Repeat("-", 72))
	if err := printed(w.output, question.Print)(view); err != nil || w.typed == nil {
		return err
	}
	return w.ask(ctx, view)
}

// ask keeps its request on screen until a line is typed, even if the request ends
// meanwhile. Otherwise a "y" meant for one could land on the next.
func (w *watcher) ask(ctx context.Context, view question.View) error {
	const prompt = "\nSend it? [y]es, [n]o, [s]kip: "
	choices := question.Choices(view.Approval)
	fmt.Fprintln(w.stdout)
	for _, choice := range choices {
		fmt.Fprintf(w.stdout, "  %s  %s\n", choice.Key, choice.Words)
	}
	fmt.Fprint(w.stdout, prompt)
	for ended := false; ; {
		line, err := w.listen(ctx, watchPoll, true)
		switch {
		case err != nil:
			return err
		case line == nil && !ended:
			if ended, err = w.sayIfEnded(ctx, view.ID); err != nil {
				return err
			}
		case line == nil:
		case ended, *line == "s", *line == "skip":
			return nil
		default:
			if choice, known := question.Choose(choices, *line); known && *line != "" {
				return w.give(ctx, choice, view)
			}
			fmt.Fprint(w.stdout, prompt)
		}
	}
}

func (w *watcher) sayIfEnded(ctx context.Context, id string) (bool, error) {
	waiting, err := w.box.Approvals(ctx, false)
	if err != nil || slices.ContainsFunc(waiting, func(p permits.Approval) bool { return p.ID == id }) {
		return false, err
	}
	fmt.Fprint(w.stdout, "\nIt was answered elsewhere, or has ended. Press Enter to go on. ")
	return true, nil
}

func (w *watcher) give(ctx context.Context, choice question.Choice, view question.View) error {
	approval, err := choice.Give(ctx, w.box, view)
	if problem, ok := errors.AsType[*admin.Problem](err); ok && problem.Status == http.StatusForbidden {
		fmt.Fprintln(w.stdout, safetext.OneLine(err.Error()))
		return nil
	}
	if refusal, late := errors.AsType[*mission.Refusal](err); late {
		fmt.Fprintln(w.stdout, refusal.Detail)
		return nil
	}
	if err == nil {
		printAnswer(w.stdout, approval, choice)
	}
	return err
}
