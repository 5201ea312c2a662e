package main

import (
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/egress-pep/egress-pep/internal/authoring/explain"
	"github.com/egress-pep/egress-pep/internal/base/lazy"
	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
	"github.com/egress-pep/egress-pep/mission"
)

const (
	casesVersion = 1
	maxCases     = 10_000
)

// readExpectation knows the reasons that explain can give, so that a mistyped one
// is a bad file and not a failed case.
var readExpectation = yamlfile.OneOf("permit", "deny",
	string(mission.OutOfAuthority), string(mission.ParameterViolation), string(mission.ApprovalRequired), string(mission.QuotaExceeded),
	string(mission.PolicyDenied), string(mission.ResourcePolicy), string(mission.CapabilityMatrixRefusal))

type testCase struct {
	name    string
	line    int
	request *http.Request
	history explain.History
	// expect is "permit", "deny" or a reason.
	expect string
}

func parseCases(name string, content []byte) (cases []testCase, err error) {
	root, err := yamlfile.Parse(name, content)
	if err != nil {
		return nil, err
	}
	if root.IsList() {
		return nil, root.Fail("the list has no key", `start the file with "version: 1" and "cases:"`)
	}
	err = root.Decode(yamlfile.Fields{"version": yamlfile.Version(casesVersion), "cases": yamlfile.ListInto(&cases, readCase)})
	switch {
	case err != nil:
		return nil, err
	case len(cases) == 0:
		return nil, root.Fail("there are no cases, so nothing would be checked", "list some under cases, each with url and expect")
	case len(cases) > maxCases:
		return nil, root.Fail("more than 10000 cases", "split the file")
	}
	return cases, nil
}

func readCase(n yamlfile.Node) (c testCase, err error) {
	var url, method string
	var headers []string
	var body io.Reader
	var isJSON bool
	readBody := func(read func(yamlfile.Node) (string, error), asJSON bool) func(yamlfile.Node) error {
		return func(n yamlfile.Node) error {
			if body != nil {
				return n.Fail("the case has both body and json", "keep one")
			}
			text, err := read(n)
			body, isJSON = strings.NewReader(text), asJSON
			return err
		}
	}
	err = n.Decode(yamlfile.Fields{
		"name":     yamlfile.Into(&c.name, yamlfile.Node.Text),
		"url":      yamlfile.Into(&url, yamlfile.Node.Text),
		"method":   yamlfile.Into(&method, yamlfile.Node.Text),
		"headers":  yamlfile.Into(&headers, readHeaderLines),
		"body":     readBody(yamlfile.Node.Text, false),
		"json":     readBody(readJSONBody, true),
		"tainted":  yamlfile.Into(&c.history.Tainted, yamlfile.Node.Bool),
		"captured": yamlfile.Into(&c.history.Captured, readCaptured),
		"expect":   yamlfile.Into(&c.expect, readExpectation),
	})
	if err != nil {
		return c, err
	}
	if url == "" || c.expect == "" {
		return c, n.Fail("a case needs url and expect", "add both, as in {url: \"https://example.com/\", expect: deny}")
	}
	statesType := func(line string) bool { return strings.HasPrefix(strings.ToLower(line), "content-type:") }
	if isJSON && !slices.ContainsFunc(headers, statesType) {
		headers = append(headers, "Content-Type: application/json")
	}
	if c.request, err = describeRequest(method, url, headers, body); err != nil {
		return c, n.Wrap(err)
	}
	c.name, c.line = cmp.Or(c.name, c.request.Method+" "+c.request.URL.Host+c.request.URL.EscapedPath()), n.Line()
	return c, n.Wrap(checkNotInternal(c.request))
}

// readCaptured reads a mapping from names to values, or to {values, grant, sent}.
func readCaptured(n yamlfile.Node) (all []explain.Captured, err error) {
	entries, err := n.Entries()
	for i := 0; err == nil && i < len(entries); i++ {
		err = entries[i].Value.Each(func(item yamlfile.Node) (err error) {
			c := explain.Captured{Name: entries[i].Name}
			readValues := yamlfile.ListInto(&c.Values, yamlfile.Node.Text)
			if item.IsMapping() {
				err = item.Decode(yamlfile.Fields{"values": readValues, "grant": yamlfile.Into(&c.Grant, yamlfile.Node.Text), "sent": yamlfile.Into(&c.Sent, yamlfile.Node.Bool)})
			} else {
				err = readValues(item)
			}
			all = append(all, c)
			return err
		})
	}
	return all, err
}

func readHeaderLines(n yamlfile.Node) (lines []string, err error) {
	entries, err := n.Entries()
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		var values []string
		if err := yamlfile.ListInto(&values, yamlfile.Node.Text)(entry.Value); err != nil {
			return nil, err
		}
		if !httpguts.ValidHeaderFieldName(entry.Name) {
			return nil, entry.Value.Fail("not a header's name", "write one such as Content-Type")
		}
		for _, value := range values {
			lines = append(lines, entry.Name+": "+value)
		}
	}
	return lines, nil
}

func readJSONBody(n yamlfile.Node) (string, error) {
	if !n.IsMapping() && !n.IsList() {
		return "", n.Fail("expected an object or a list", "write it unquoted, or give exact bytes as body with a Content-Type header")
	}
	return readJSON(n)
}

// jsonWord is unquoted text that takes a JSON type, as a Mission's literals do.
var jsonWord = lazy.Regexp(`^(true|false|null|-?(0|[1-9][0-9]*)(\.[0-9]+)?)$`)

// readJSON keeps the order of keys and the spelling of numbers. yamlfile bounds the depth.
func readJSON(n yamlfile.Node) (string, error) {
	var parts []string
	switch {
	case n.IsList():
		err := yamlfile.ListInto(&parts, readJSON)(n)
		return "[" + strings.Join(parts, ",") + "]", err
	case n.IsMapping():
		entries, err := n.Entries()
		for i := 0; err == nil && i < len(entries); i++ {
			var value string
			value, err = readJSON(entries[i].Value)
			parts = append(parts, jsonString(entries[i].Name)+":"+value)
		}
		return "{" + strings.Join(parts, ",") + "}", err
	}
	text, quoted, err := n.Scalar()
	switch {
	case err != nil, !quoted && jsonWord().MatchString(text):
		return text, err
	case n.IsNull():
		return "", n.Fail("has no value", `write null, or "" for empty text`)
	}
	return jsonString(text), nil
}

func jsonString(text string) string {
	encoded, _ := json.Marshal(text) // a string always encodes
	return string(encoded)
}
