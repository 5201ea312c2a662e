package decide

import (
	"maps"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/inspect"
	"github.com/egress-pep/egress-pep/internal/inspect/params"
)

// Changes names what the gateway took out of a request, or rewrote. It has no value, which
// could be a secret, and at most maxNames names in each list.
type Changes struct {
	// DroppedHeaders has trailers too, and DroppedParams only those of the query.
	DroppedHeaders, DroppedParams []string
	// Rewritten has "body", "query", and "header:NAME" for each header that has another value or is new.
	Rewritten []string
}

func changesBetween(asked, sent *inspect.Message) (c Changes) {
	for _, fields := range [][2]map[string][]string{{asked.Header, sent.Header}, {asked.Trailer, sent.Trailer}} {
		if maps.EqualFunc(fields[0], fields[1], slices.Equal) {
			continue
		}
		for _, name := range slices.Sorted(maps.Keys(fields[0])) {
			if fields[1][name] == nil {
				c.DroppedHeaders = appendName(c.DroppedHeaders, name)
			}
		}
		for _, name := range slices.Sorted(maps.Keys(fields[1])) {
			if !slices.Equal(fields[0][name], fields[1][name]) {
				c.Rewritten = appendName(c.Rewritten, "header:"+name)
			}
		}
	}
	if asked.Body.SHA256 != sent.Body.SHA256 {
		c.Rewritten = append(c.Rewritten, "body")
	}
	if asked.URL.Query != sent.URL.Query {
		c.addQuery(strings.Split(asked.URL.Query, "&"), strings.Split(sent.URL.Query, "&"))
	}
	return c
}

func (c *Changes) addQuery(asked, sent []string) {
	kept := map[string]bool{}
	for _, pair := range sent {
		kept[params.PairName(pair)] = true
	}
	asked = slices.DeleteFunc(asked, func(pair string) bool {
		name := params.PairName(pair)
		if name != "" && !kept[name] {
			c.DroppedParams = appendName(c.DroppedParams, name)
		}
		return !kept[name]
	})
	if !slices.Equal(asked, sent) && len(asked)+len(sent[0]) > 0 {
		c.Rewritten = append(c.Rewritten, "query")
	}
}

// addScrubbing names the headers that are changed later, so that the response can be searched for secrets.
func (c *Changes) addScrubbing(sent map[string][]string) {
	for _, name := range []string{"Accept-Encoding", "Range", "X-Ms-Range", "Sec-Websocket-Extensions"} {
		if value := strings.Join(sent[name], ","); value != "" && value != "identity" && value != "gzip" {
			c.Rewritten = appendName(c.Rewritten, "header:"+name)
		}
	}
}

// maxNames bounds each list of an agent's names in a record.
const maxNames = 32

func appendName(names []string, name string) []string {
	if len(names) < maxNames {
		if name = safetext.Name(name); !slices.Contains(names, name) {
			return append(names, name)
		}
	}
	return names
}
