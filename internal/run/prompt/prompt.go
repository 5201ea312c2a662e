// Package prompt puts a run's held requests to the person at its terminal.
package prompt

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/run/question"
	"github.com/egress-pep/egress-pep/internal/run/terminal"
	"github.com/egress-pep/egress-pep/internal/state"
	"github.com/egress-pep/egress-pep/pep"
	"github.com/egress-pep/egress-pep/permits"
)

const (
	// refreshEvery keeps the page's times true.
	refreshEvery = time.Second
	// returnTime lets the command take in its full height, and so draw itself again, before the next notice.
	returnTime = 200 * time.Millisecond
)

// prompter serves one run.
type prompter struct {
	terminal  *terminal.Terminal
	inbox     question.Local
	missionID string
}

// Serve returns when ctx ends. The gateway has only this run's Mission and its family.
func Serve(ctx context.Context, t *terminal.Terminal, gateway *pep.Gateway, missionID, actor string) {
	p := prompter{t, question.Local{Authority: gateway.Authority(), Actor: actor}, missionID}
	for announced := map[string]bool{}; ; {
		changed, waiting := gateway.Changed(), p.waiting(ctx)
		text, isNew := "", false
		for _, a := range waiting {
			isNew, announced[a.ID] = isNew || !announced[a.ID], true
		}
		if len(waiting) > 0 {
			text = fmt.Sprintf("egress-pep: press %s to answer %s: %s", terminal.HotkeyName, safetext.Count(int64(len(waiting)), "question"), question.Title(waiting[0]))
		}
		t.SetWaiting(text, isNew)
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-t.Pressed():
			var note string
			if t.Dialog(func(d *terminal.Dialog) { note = p.askAll(ctx, d) }); ctx.Err() == nil {
				time.Sleep(returnTime)
				t.Announce(note)
			}
		}
	}
}

// waiting has those on which the agent still waits first. The next change makes up for a failure.
func (p prompter) waiting(ctx context.Context) []permits.Approval {
	all, _ := p.inbox.Authority.Approvals(ctx, false)
	all = slices.DeleteFunc(all, func(a permits.Approval) bool {
		row, err := state.Of(p.inbox.Authority).Store.Mission(a.MissionID)
		return err != nil || row.Family != p.missionID
	})
	slices.SortStableFunc(all, func(a, b permits.Approval) int { return cmp.Compare(min(b.Waiting, 1), min(a.Waiting, 1)) })
	return all
}

// askAll goes through those that waited when the key was pressed, so the agent cannot slip another in. It returns a note for afterwards.
func (p prompter) askAll(ctx context.Context, d *terminal.Dialog) (note string) {
	waiting := p.waiting(ctx)
	for i, next := range waiting {
		view, err := question.Load(ctx, p.inbox.Authority, next.ID)
		if err != nil || view.State != "pending" {
			continue
		}
		page := &page{view: view, place: fmt.Sprintf("%d of %d", i+1, len(waiting))}
		choice, answered := p.ask(ctx, d, page)
		if !answered {
			break
		}
		if choice.Suspends {
			return "egress-pep: the Mission is suspended; to go on: egress-pep mission resume " + view.RootID[:len("msn_")+8]
		}
	}
	return ""
}

// ask keeps its request on screen until the person has answered or left, even if the request ends
// meanwhile. Otherwise an answer that was meant for one could land on the next.
func (p prompter) ask(ctx context.Context, d *terminal.Dialog, page *page) (choice question.Choice, answered bool) {
	for d.Settle(); ctx.Err() == nil; {
		d.Show(page.lines(d.Size()))
		switch key := d.Read(ctx, refreshEvery); key {
		case terminal.Leave:
			return choice, false
		case "":
			if now, err := p.inbox.Authority.ApprovalState(ctx, page.view.ID); err == nil {
				page.view.Approval = now
			}
			// The command is about to be ended, which a dialog must not hold up.
			if row, err := state.FindCurrent(state.Of(p.inbox.Authority).Store.Reader, p.missionID); err == nil && row.StateAt(time.Now()).Ended() {
				return choice, false
			}
		case terminal.Enter:
			if page.view.State != "pending" {
				return question.Choice{}, true
			}
			if choice, answered = question.Choose(question.Choices(page.view.Approval), page.typed); !answered || (page.cramped && choice.Approves) {
				page.typed, page.problem = "", "That is not one of the answers."
			} else if _, err := choice.Give(ctx, p.inbox, page.view); err != nil {
				page.typed, page.problem = "", safetext.OneLine(err.Error())
			} else {
				return choice, true
			}
			d.Settle()
		default:
			page.press(key)
		}
	}
	return choice, false
}
