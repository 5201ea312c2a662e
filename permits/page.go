package permits

import (
	"fmt"

	"github.com/egress-pep/egress-pep/internal/state/store"
)

// MaxPage is the most rows that one page holds.
const MaxPage = 1000

// Page is a stretch of a list that is ordered by age.
type Page struct {
	// After is what the page before returned as next, or "" for the first.
	After string
	// Limit is from 1 to MaxPage.
	Limit       int
	NewestFirst bool
}

// readPage asks for one row too many, to learn whether a page follows.
func readPage[T any](page Page, id func(T) string, read func(store.Page) ([]T, error)) (rows []T, next string, err error) {
	if page.Limit < 1 || page.Limit > MaxPage {
		return nil, "", fmt.Errorf("permits: a page has 1 to %d rows", MaxPage)
	}
	rows, err = read(store.Page{After: page.After, Limit: page.Limit + 1, NewestFirst: page.NewestFirst})
	if len(rows) > page.Limit {
		rows, next = rows[:page.Limit], id(rows[page.Limit-1])
	}
	return rows, next, err
}
