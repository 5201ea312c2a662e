package store

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// digestsAtOnce is the length of each list in a query, so that there is one statement to prepare.
const digestsAtOnce = 32

// Captured is the first time that a source returned a value to a family.
type Captured struct {
	Digest, Source, Evaluation string
	Planted                    bool
}

// Captured returns the rows that have any of the digests.
func (r Reader) Captured(family string, digests []string) ([]Captured, error) {
	return withDigests(r, func(c *Captured) []any { return []any{&c.Digest, &c.Source, &c.Evaluation, &c.Planted} },
		"SELECT digest, source, evaluation, planted FROM captured", family, digests)
}

// Sent returns those of the digests that SaveSent has noted.
func (r Reader) Sent(family string, digests []string) ([]string, error) {
	return withDigests(r, func(digest *string) []any { return []any{digest} }, "SELECT digest FROM sent", family, digests)
}

func withDigests[T any](r Reader, fields func(*T) []any, query, family string, digests []string) (all []T, _ error) {
	for chunk := range slices.Chunk(digests, digestsAtOnce) {
		marks, args := make([]string, digestsAtOnce), []any{family}
		for i := range marks {
			marks[i], args = fmt.Sprint("$", i+2), append(args, chunk[i%len(chunk)])
		}
		rows, err := collect(r, fields, query+" WHERE family = $1 AND digest IN ("+strings.Join(marks, ", ")+")", args...)
		if err != nil {
			return nil, err
		}
		all = append(all, rows...)
	}
	return all, nil
}

// SaveCaptured keeps an earlier row as it is. The value counts as planted if SaveSent has noted one of
// up to three suspects.
func (tx Tx) SaveCaptured(family string, c Captured, suspects []string) error {
	return tx.exec(`INSERT INTO captured VALUES ($1, $2, $3, $4, EXISTS (SELECT 1 FROM sent WHERE family = $1 AND digest IN ($5, $6, $7)))
		ON CONFLICT DO NOTHING`, family, c.Digest, c.Source, c.Evaluation, suspects[0], suspects[1%len(suspects)], suspects[2%len(suspects)])
}

// SaveSent notes the digest of a value that the family sends.
func (tx Tx) SaveSent(family, digest string) error {
	return tx.exec("INSERT INTO sent VALUES ($1, $2) ON CONFLICT DO NOTHING", family, digest)
}

// ReserveValues counts more rows of a kind for a family, and returns how many of them fit under most.
func (tx Tx) ReserveValues(family, kind string, wanted, most int) (fit int, _ error) {
	var used int
	if err := tx.scan("SELECT used FROM value_counts WHERE family = $1 AND kind = $2", []any{family, kind}, &used); err != nil && !errors.Is(err, ErrNotFound) {
		return 0, err
	}
	if fit = min(wanted, most-used); fit <= 0 {
		return 0, nil
	}
	return fit, tx.exec("INSERT INTO value_counts VALUES ($1, $2, $3) ON CONFLICT (family, kind) DO UPDATE SET used = $3", family, kind, used+fit)
}
