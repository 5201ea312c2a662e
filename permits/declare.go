package permits

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/egress-pep/egress-pep/internal/base/digest"
	"github.com/egress-pep/egress-pep/internal/state"
	"github.com/egress-pep/egress-pep/internal/state/store"
	"github.com/egress-pep/egress-pep/mission"
)

// declarations is the part of an Authority that keeps the Missions which a config declares.
type declarations struct {
	db        *state.DB
	admission *admission
}

// Declaration is a standing approval, which gateways repeat each time that they start.
type Declaration struct {
	// Proposal has no Parent and no Once.
	Proposal
	// Name and Generation stand for one Mission and its successors, for good.
	Name       string
	Generation int64
}

// step names the nth file that was approved under the declaration.
func (d Declaration) step(n int) string {
	// No HTTP header has a NUL, so an idempotency key cannot take the name.
	return fmt.Sprintf("declared\x00%q %d %d", d.Name, d.Generation, n)
}

// tokenMark names the note that a token has had a Mission in this generation, under
// whatever name.
func (d Declaration) tokenMark(tokenDigest string) string {
	return digest.Of(fmt.Appendf(nil, "declared token\x00%s %d", tokenDigest, d.Generation))
}

// history is what the store has of a declaration.
type history struct {
	steps int
	// approved is the Mission of the last step, and current its newest successor.
	approved string
	current  store.Mission
}

var errOvertaken = errors.New("other gateways keep changing this Mission; give them all the same file")

// Declare returns the declaration's Mission, which it creates the first time. A live
// one is replaced when the file has changed, and one that has ended stays so. Token is
// set while the Mission is live, unless it was once given and now is not.
func (a *declarations) Declare(ctx context.Context, d Declaration) (created Created, err error) {
	const tries = 8
	for range tries {
		created, err = a.declare(ctx, d)
		refusal, refused := errors.AsType[*mission.Refusal](err)
		raced := refused && (refusal.Reason == mission.IdempotencyConflict || refusal.Reason == mission.MissionInactive)
		if !raced && !errors.Is(err, errOvertaken) {
			break
		}
	}
	if err == nil && d.Generation != 1 {
		err = a.markToken(ctx, d, created.ID)
	}
	return created, err
}

func (a *declarations) markToken(ctx context.Context, d Declaration, id string) error {
	return a.db.Store.Write(ctx, func(tx store.Tx) error {
		row, err := tx.Mission(id)
		if err != nil {
			return err
		}
		mark := d.tokenMark(row.TokenDigest)
		if _, err := tx.Once(mark); !errors.Is(err, ErrNotFound) {
			return err
		}
		return tx.InsertOnce(store.Once{Name: mark, Mission: id})
	})
}

func (a *declarations) declare(ctx context.Context, d Declaration) (Created, error) {
	past, err := a.historyOf(d)
	if err != nil {
		return Created{}, err
	}
	if past.steps == 0 {
		return a.declareFirst(ctx, d)
	}
	record, err := a.db.Describe(past.current)
	standing := Created{Record: record, Repeated: true}
	if err != nil || record.State.Ended() {
		return standing, err
	}
	if standing.Token, err = a.declaredToken(d, past.current); err != nil {
		return Created{}, err
	}
	if same, err := a.isFileOf(d.File, past.approved, past.current.ID); same || err != nil {
		return standing, err
	}
	// Two configs may use one name for different agents. Only an address or the
	// token shows that this one means the same agent.
	if !d.Source.IsValid() && d.Token == "" && d.Approver != past.current.Approver {
		return Created{}, mission.Refuse(mission.MissionReferenceConflict,
			"the Mission %s has this name, another file and another approver; supply its token, or choose another name", record.ID)
	}
	successor, err := a.admission.Replace(ctx, record.ID, Proposal{FileName: d.FileName, File: d.File, Dir: d.Dir, Approver: d.Approver, Once: d.step(past.steps)})
	successor.Token = standing.Token
	return successor, err
}

func (a *declarations) historyOf(d Declaration) (past history, err error) {
	for ; ; past.steps++ {
		made, err := a.db.Store.Once(digest.Of([]byte(d.step(past.steps))))
		if errors.Is(err, ErrNotFound) {
			break
		} else if err != nil {
			return past, err
		}
		past.approved = made.Mission
	}
	if past.steps > 0 {
		past.current, err = state.FindCurrent(a.db.Store.Reader, past.approved)
	}
	// A step that was taken between the two reads must not pass for a person's.
	if err == nil && past.current.ID != past.approved {
		if _, err := a.db.Store.Once(digest.Of([]byte(d.step(past.steps)))); err == nil {
			return past, errOvertaken
		}
	}
	return past, err
}

func (a *declarations) declareFirst(ctx context.Context, d Declaration) (Created, error) {
	if d.Token != "" {
		if err := a.inheritTokenHolder(ctx, d); !errors.Is(err, ErrNotFound) {
			return Created{}, err
		}
	}
	d.Once = d.step(0)
	return a.admission.Create(ctx, d.Proposal)
}

// inheritTokenHolder gives a new name the Mission that its token already has, so that
// renaming neither doubles a Mission nor revives one. It then asks for another try.
func (a *declarations) inheritTokenHolder(ctx context.Context, d Declaration) error {
	err := a.db.Store.Write(ctx, func(tx store.Tx) error {
		name := digest.Of([]byte(d.step(0)))
		if _, err := tx.Once(name); !errors.Is(err, ErrNotFound) {
			return err
		}
		token := digest.Of([]byte(d.Token))
		// A later generation that is new to the token is a new approval.
		if _, err := tx.Once(d.tokenMark(token)); err != nil && d.Generation != 1 {
			return err
		}
		holder, err := tx.MissionByToken(token)
		if err != nil {
			return err
		}
		sameSource := holder.Source == "" && !d.Source.IsValid() || holder.Source == state.SourceKey(d.Source)
		if !holder.StateAt(time.Now()).Ended() && (holder.Parent != "" || !sameSource) {
			return ErrNotFound // Create names the conflict
		}
		return tx.InsertOnce(store.Once{Name: name, Mission: holder.ID})
	})
	if err != nil {
		return err
	}
	return errOvertaken
}

// declaredToken checks a token that is given, or derives the one that Create made.
func (a *declarations) declaredToken(d Declaration, row store.Mission) (string, error) {
	tokenOf, err := a.admission.tokenSource(Proposal{Once: d.step(0), Token: d.Token})
	if err != nil {
		return "", err
	}
	switch token := tokenOf(row.Family); {
	case digest.Of([]byte(token)) == row.TokenDigest:
		return token, nil
	case d.Token == "":
		return "", nil
	}
	return "", mission.Refuse(mission.MissionReferenceConflict,
		"the Mission %s has another token; restore that one, or revoke the Mission and raise the generation", row.ID)
}

func (a *declarations) isFileOf(file []byte, ids ...string) (bool, error) {
	for _, id := range ids {
		approved, err := a.db.Store.MissionFile(id)
		if err != nil || bytes.Equal(approved, file) {
			return err == nil, err
		}
	}
	return false, nil
}
