package pep_test

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// allowed restates the rules of notifyGrant, apart from the gateway's code.
func allowed(name string, value any) bool {
	if list, isList := value.([]any); isList && (name == "group" || name == "to") {
		return !slices.ContainsFunc(list, func(item any) bool { return !allowed(name, item) })
	}
	text, _ := value.(string)
	return name == "text" || name == "file" || name == "group" && text == boundGroup || name == "to" && strings.HasPrefix(text, "team/")
}

// bodies returns each set of fields that a server could act on: the form, the JSON object, or the elements of the array.
func (r *reading) bodies() []fields {
	switch document := r.JSON.(type) {
	case fields:
		return []fields{document}
	case []any:
		var elements []fields
		for _, element := range document {
			members, _ := element.(fields)
			elements = append(elements, members)
		}
		return elements
	}
	return []fields{r.Form}
}

// fault says how a server's reading breaks the rules, if it does. to says whether any server found that optional name.
func (r *reading) fault(s sample, to bool) string {
	if s.Path == "/free" {
		if r.Query["_method"] != nil || r.Query["access_token"] != nil {
			return "a guarded name"
		}
		return ""
	}
	form := r.Form
	if r.JSON != nil {
		// Bottle also reads JSON as a form, whose names are pieces of the JSON's text.
		form = maps.Clone(form)
		maps.DeleteFunc(form, func(name string, _ any) bool { return name != "group" && name != "to" && name != "_method" })
	}
	for _, found := range append(r.bodies(), r.Query, form) {
		for name, value := range found {
			if !allowed(name, value) {
				return fmt.Sprintf("%.40q as %.40q", name, fmt.Sprint(value))
			}
		}
	}
	// A server that misses a bound parameter falls back on a default of its own.
	switch {
	case r.Query["group"] == nil && slices.ContainsFunc(r.bodies(), func(body fields) bool { return body["group"] == nil }):
		return "no group"
	case to && !r.hasTo():
		return "no to"
	}
	return ""
}

func (r *reading) hasTo() bool {
	return r != nil && slices.ContainsFunc(append(r.bodies(), r.Query), func(found fields) bool { return found["to"] != nil })
}

func (s sample) format() string {
	kind, _, _ := strings.Cut(strings.ToLower(s.Type), ";")
	switch {
	case s.Path == "/free":
		return "guarded names"
	case len(s.Body) == 0:
		return "query"
	case strings.Contains(kind, "json"):
		return "JSON"
	case strings.HasPrefix(kind, "multipart/"):
		return "multipart"
	}
	return "form"
}

// arrivals sends generated requests through a gateway, and returns them as the upstream received them.
func arrivals(w *world, seed uint64, count int) (arrived []sample) {
	w.upstream.Config.Handler = http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		s := sample{r.URL.Path, r.URL.RawQuery, r.Header.Get("Content-Type"), must(io.ReadAll(r.Body)), r.Header}
		w.mu.Lock()
		defer w.mu.Unlock()
		arrived = append(arrived, s)
	})
	recorded := clientSamples()
	var senders sync.WaitGroup
	var next atomic.Int64
	for range 8 {
		a := w.agent(`grants: [` + notifyGrant + `, {url: "http://a.test/free", methods: POST, legs: [], params: any, credential: key}]`)
		senders.Go(func() {
			for i := next.Add(1); i <= int64(count); i = next.Add(1) {
				response, err := a.client.Do(generator{rand.New(rand.NewPCG(seed, uint64(i))), recorded}.sample().request("http://a.test"))
				if err != nil {
					w.t.Errorf("request %d: %v", i, err)
					return
				}
				_, _ = io.Copy(io.Discard, response.Body)
				_ = response.Body.Close()
				if !slices.Contains([]int{http.StatusOK, http.StatusBadRequest, http.StatusForbidden}, response.StatusCode) {
					w.t.Errorf("request %d was not judged: %s", i, response.Status)
					return
				}
			}
		})
	}
	senders.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	return arrived
}

func TestRealParsersReadWhatWasJudged(t *testing.T) {
	if testing.Short() || os.Getenv("CI") == "" {
		t.Skip("needs Debian's Rack, PHP, Tornado, Bottle, Flask and qs; set CI=true")
	}
	count := must(strconv.Atoi(cmp.Or(os.Getenv("EGRESS_PEP_TEST_REQUESTS"), "2000")))
	seed := must(strconv.ParseUint(cmp.Or(os.Getenv("EGRESS_PEP_TEST_SEED"), "1"), 10, 64))
	arrived := arrivals(newWorld(t), seed, count)
	parsers := realParsers(t)
	formats, rejected, misread := map[string]int{}, map[string]int{}, map[string]int{}
	for _, s := range arrived {
		formats[s.format()]++
		readings, to := map[string]*reading{}, false
		for name, parse := range parsers {
			if name != "qs" || s.format() != "multipart" {
				readings[name] = parse(s)
				to = to || readings[name].hasTo()
			}
		}
		for name, r := range readings {
			if r == nil {
				rejected[name]++
			} else if fault := r.fault(s, to); fault != "" {
				if misread[name]++; misread[name] <= 5 {
					t.Errorf("%s reads %s from ?%.100s, %q, %.400q", name, fault, s.Query, s.Type, s.Body)
				}
			}
		}
	}
	t.Logf("of %d requests, %d arrived: %v; rejected by parsers: %v; misread: %v", count, len(arrived), formats, rejected, misread)
	// Neither the gateway nor a parser can pass by refusing.
	if len(arrived) < count/4 || len(formats) < 5 || slices.Min(slices.Collect(maps.Values(formats))) < count/50 {
		t.Error("too few requests arrived")
	}
	for name, n := range rejected {
		if n > len(arrived)/20 {
			t.Errorf("%s rejected too many", name)
		}
	}
}
