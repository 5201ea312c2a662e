package mission

import (
	"net/textproto"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/lazy"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
)

const (
	maxListedHeaders = 100
	maxHeaderName    = 100
)

var (
	headerName = lazy.Regexp(`^[A-Za-z0-9][\w.-]*([_-]\*)?$`)
	// The gateway writes these itself, so a rule for one would never see it.
	gatewaysHeaders = setOf(`host content-length transfer-encoding connection keep-alive upgrade te trailer expect
		proxy-authorization proxy-connection mission-permit mission-decision sec-websocket-key sec-websocket-version`)
)

// readHeaders reads "any", a mapping of names to rules, or a list of names and such mappings.
func readHeaders(n yamlfile.Node, patterns *regexps) (*Headers, error) {
	h := &Headers{listed: map[string]*listedHeader{}}
	err := n.Each(func(item yamlfile.Node) error {
		if !item.IsMapping() {
			name, err := item.Text()
			if isAny := strings.EqualFold(name, string(freeAny)); isAny || err != nil {
				h.any = isAny
				return err
			}
			return h.add(item, name, nil)
		}
		entries, err := item.Entries()
		for i := 0; err == nil && i < len(entries); i++ {
			var r *rule
			if r, err = readRule(entries[i].Value, patterns); err == nil {
				err = h.add(entries[i].Value, entries[i].Name, r)
			}
		}
		return err
	})
	if err == nil && h.any && slices.ContainsFunc(h.order, func(l *listedHeader) bool { return l.rule != nil }) {
		return nil, n.Fail("any allows every header, so the rules would not apply", "keep one or the other")
	}
	return h, err
}

func (h *Headers) add(n yamlfile.Node, name string, r *rule) error {
	key := foldHeader(name)
	earlier := h.listed[key]
	switch {
	case !headerName().MatchString(name) || len(name) > maxHeaderName || slices.Contains([]string{"content", "all", "none", "true", "false", "yes", "no", "on", "off"}, key):
		return n.Fail(safetext.Quote(name)+" is not a header's name", "write one such as X-Priority, a prefix such as X-Acme-*, or any")
	case gatewaysHeaders[key]:
		return n.Fail("the gateway writes the header "+name+" itself", "remove it")
	case r != nil && (r.in != 0 || r.closed):
		return n.Fail("in and closed do not apply to a header", "remove the key")
	case earlier != nil && earlier.rule != nil && r != nil:
		return n.Fail("the header "+name+" has two rules", "keep one")
	case earlier == nil && len(h.order) == maxListedHeaders:
		return n.Fail("more than 100 headers", "list a prefix, such as X-Acme-*")
	}
	if r != nil && strings.HasSuffix(name, "*") {
		r.optional = true
	}
	if earlier == nil {
		h.listed[key] = &listedHeader{textproto.CanonicalMIMEHeaderKey(name), r}
		h.order = append(h.order, h.listed[key])
	} else if r != nil {
		// A Mission's rule narrows a header that its profile lists by name.
		earlier.rule = r
	}
	return nil
}
