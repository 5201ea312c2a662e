package pipeline

import (
	"context"
	"slices"

	"github.com/egress-pep/egress-pep/internal/inspect/capture"
	"github.com/egress-pep/egress-pep/internal/state/store"
)

const (
	// valuesAtOnce keeps each transaction short, since a revocation may be waiting behind it.
	valuesAtOnce = 1000
	// valueRowBytes is more than a captured or a sent value takes in the store.
	valueRowBytes = 256
)

// Capture gives the family the values, on every gateway of the store. It returns how many found no room.
func (p *Permit) Capture(ctx context.Context, values []capture.Value) (dropped int, _ error) {
	shared, family := p.evaluation.pipeline.db.Store, p.session.Row.Family
	for chunk := range slices.Chunk(values, valuesAtOnce) {
		var digests []string
		for _, v := range chunk {
			digests = append(digests, v.Digest)
		}
		rows, err := shared.Captured(family, digests)
		if err != nil {
			return 0, err
		}
		known := map[[2]string]bool{}
		for _, row := range rows {
			known[[2]string{row.Digest, row.Source}] = true
		}
		// A listing that is read again costs no write.
		chunk = slices.DeleteFunc(chunk, func(v capture.Value) bool { return known[[2]string{v.Digest, v.Source}] })
		fit, err := p.saveValues(ctx, "captured", len(chunk), func(tx store.Tx, i int) error {
			return tx.SaveCaptured(family, store.Captured{Digest: chunk[i].Digest, Source: chunk[i].Source, Evaluation: p.evaluation.ID()}, chunk[i].Suspects)
		})
		if dropped += len(chunk) - fit; err != nil {
			return 0, err
		}
	}
	return dropped, nil
}

// noteSent must succeed before the request leaves, or its values could come back as the service's own.
func (p *Permit) noteSent(ctx context.Context) error {
	shared, family := p.evaluation.pipeline.db.Store, p.session.Row.Family
	for chunk := range slices.Chunk(p.Plan.Sent, valuesAtOnce) {
		anything := capture.SentAnything(family)
		known, err := shared.Sent(family, append(chunk, anything))
		if err != nil || slices.Contains(known, anything) {
			return err
		}
		chunk = slices.DeleteFunc(slices.Clone(chunk), func(digest string) bool { return slices.Contains(known, digest) })
		fit, err := p.saveValues(ctx, "sent", len(chunk), func(tx store.Tx, i int) error { return tx.SaveSent(family, chunk[i]) })
		if err != nil {
			return err
		}
		if fit < len(chunk) {
			return shared.Write(ctx, func(tx store.Tx) error { return tx.SaveSent(family, anything) })
		}
	}
	return nil
}

// saveValues calls save for as many of count new rows as the family has room for, and returns that number.
func (p *Permit) saveValues(ctx context.Context, kind string, count int, save func(tx store.Tx, i int) error) (fit int, err error) {
	if count == 0 {
		return 0, nil
	}
	err = p.evaluation.pipeline.db.Store.Write(ctx, func(tx store.Tx) (err error) {
		fit, err = tx.ReserveValues(p.session.Row.Family, kind, count, capture.MaxValues)
		for i := 0; err == nil && i < fit; i++ {
			err = save(tx, i)
		}
		return err
	})
	p.session.Meter.Logged(valueRowBytes * fit)
	return fit, err
}
