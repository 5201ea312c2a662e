package admin

import (
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
	"github.com/egress-pep/egress-pep/permits"
)

const (
	defaultPage   = 100
	maxValueBytes = 4096
)

// query is a request's parameters. Its readers keep the first mistake in err.
type query struct {
	values url.Values
	err    error
}

// isText reports whether every store can keep a string as text.
func isText(value string) bool {
	return len(value) <= maxValueBytes && utf8.ValidString(value) && !strings.ContainsRune(value, 0)
}

// parse refuses an empty value too: parent= from an unset variable must not make a root.
func (q *query) parse(raw string, known []string) (err error) {
	if q.values, err = url.ParseQuery(raw); err != nil {
		return badRequest("the query does not parse; percent-encode its values")
	}
	for name, values := range q.values {
		switch {
		case len(known) == 0:
			return badRequest("this route takes no query; remove it")
		case !slices.Contains(known, name):
			return badRequest("unknown parameter %s; %s", safetext.Quote(name), yamlfile.Suggest(name, known))
		case len(values) > 1:
			return badRequest("the parameter %s is given twice; give it once, with commas between the items of a list", name)
		case values[0] == "":
			return badRequest("the parameter %s is empty; give it a value, or leave it out", name)
		case !isText(values[0]):
			return badRequest("the parameter %s is not text of at most %d bytes; shorten it, and send UTF-8", name, maxValueBytes)
		}
	}
	return nil
}

func (q *query) text(name string) string { return q.values.Get(name) }

func (q *query) fail(name, remedy string) {
	if q.err == nil {
		q.err = badRequest("%s is not a value for %s; %s", safetext.Quote(q.text(name)), name, remedy)
	}
}

// list reads values with commas between them. Without choices, any will do.
func (q *query) list(name string, choices ...string) []string {
	if q.text(name) == "" {
		return nil
	}
	items := strings.Split(q.text(name), ",")
	for _, item := range items {
		if choices != nil && !slices.Contains(choices, item) {
			q.fail(name, "choose from "+strings.Join(choices, ", "))
		}
	}
	return items
}

func (q *query) oneOf(name string, choices ...string) string {
	value := q.text(name)
	if value != "" && !slices.Contains(choices, value) {
		q.fail(name, "choose "+strings.Join(choices, " or "))
	}
	return value
}

// optionalBool returns nil when the parameter is left out.
func (q *query) optionalBool(name string) *bool {
	if value := q.oneOf(name, "true", "false"); value != "" {
		return new(value == "true")
	}
	return nil
}

func (q *query) instant(name string) time.Time {
	at, err := time.Parse(time.RFC3339Nano, q.text(name))
	if err != nil && q.text(name) != "" {
		q.fail(name, "write it as 2030-01-31T09:00:00Z")
	}
	return at
}

func (q *query) seq(name string) uint64 {
	seq, err := strconv.ParseUint(q.text(name), 10, 63)
	if err != nil && q.text(name) != "" {
		q.fail(name, "give a record's seq")
	}
	return seq
}

func (q *query) page() permits.Page {
	page := permits.Page{After: q.text("after"), Limit: defaultPage, NewestFirst: q.oneOf("order", "oldest", "newest") == "newest"}
	if text := q.text("limit"); text != "" {
		if page.Limit, _ = strconv.Atoi(text); page.Limit < 1 || page.Limit > permits.MaxPage {
			q.fail("limit", "choose from 1 to "+strconv.Itoa(permits.MaxPage))
		}
	}
	return page
}
