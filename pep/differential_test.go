package pep_test

import (
	"cmp"
	"fmt"
	"io"
	"maps"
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
func (r *reading) fault(s sample, version int, to bool) string {
	if s.Path == "/free" {
		if r.Query["_method"] != nil || r.Query["access_token"] != nil {
			return "a guarded name"
		}
		return ""
	}
	query, form := maps.Clone(r.Query), maps.Clone(r.Form)
	if r.JSON != nil {
		// Bottle also reads JSON as a form, whose names are pieces of the JSON's text.
		maps.DeleteFunc(form, func(name string, _ any) bool {
			return !slices.Contains([]string{"group", "to", "mode", "_method"}, name)
		})
	}
	if version == 2 {
		if strings.Trim(strings.ReplaceAll(fmt.Sprint(query["mode"]), "draft", ""), "[ ]") != "" {
			return fmt.Sprintf("the query's mode as %.40q", fmt.Sprint(query["mode"]))
		}
		if delete(query, "mode"); len(s.Body) > 0 && len(query) > 0 {
			return "a parameter of the body in the query"
		}
	}
	for _, found := range append(r.bodies(), query, form) {
		for name, value := range found {
			if !allowed(name, value) {
				return fmt.Sprintf("%.40q as %.40q", name, fmt.Sprint(value))
			}
		}
	}
	// A server that misses a bound parameter falls back on a default of its own.
	switch {
	case query["group"] == nil && slices.ContainsFunc(r.bodies(), func(body fields) bool { return body["group"] == nil }):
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

// arrivals sends requests through a gateway, and returns them as the upstream received them.
func arrivals(w *world, version int, samples []sample) (arrived []sample) {
	w.upstream.Config.Handler = http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		s := sample{r.Method, r.URL.Path, r.URL.RawQuery, r.Header.Get("Content-Type"), must(io.ReadAll(r.Body)), r.Header}
		w.mu.Lock()
		defer w.mu.Unlock()
		arrived = append(arrived, s)
	})
	file := `grants: [` + notifyGrant + `, {url: "http://a.test/free", methods: POST, legs: [], params: any, credential: key}]`
	if version == 2 {
		file = "version: 2\n" + strings.Replace(file, "params: {", "params: {mode: {one_of: [draft], in: query}, ", 1)
	}
	var senders sync.WaitGroup
	var next atomic.Int64
	for range 8 {
		a := w.agent(file)
		senders.Go(func() {
			for i := next.Add(1); i <= int64(len(samples)); i = next.Add(1) {
				response, err := a.client.Do(samples[i-1].request("http://a.test"))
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

// tally counts, for each parser, the requests that it rejects and those that it reads as breaking the rules.
type tally struct{ rejected, misread map[string]int }

func readAll(parsers map[string]parser, samples []sample, version int, report func(format string, args ...any)) tally {
	counts := tally{map[string]int{}, map[string]int{}}
	for _, s := range samples {
		readings, to := map[string]*reading{}, false
		for name, parse := range parsers {
			if name != "qs" || s.format() != "multipart" {
				readings[name] = parse(s)
				to = to || readings[name].hasTo()
			}
		}
		for name, r := range readings {
			if r == nil {
				counts.rejected[name]++
			} else if fault := r.fault(s, version, to); fault != "" {
				if counts.misread[name]++; counts.misread[name] <= 5 {
					report("%s reads %s from %s ?%.100s, %q, %.400q", name, fault, s.Method, s.Query, s.Type, s.Body)
				}
			}
		}
	}
	return counts
}

func TestRealParsersReadWhatWasJudged(t *testing.T) {
	if testing.Short() || os.Getenv("CI") == "" {
		t.Skip("needs Debian's Rack, PHP, Tornado, Bottle, Flask and qs; set CI=true")
	}
	count := must(strconv.Atoi(cmp.Or(os.Getenv("EGRESS_PEP_TEST_REQUESTS"), "1500")))
	seed := must(strconv.ParseUint(cmp.Or(os.Getenv("EGRESS_PEP_TEST_SEED"), "1"), 10, 64))
	for version := 1; version <= 2; version++ {
		t.Run(fmt.Sprint("version", version), func(t *testing.T) {
			w, parsers, recorded := newWorld(t), realParsers(t), clientSamples()
			samples := make([]sample, count)
			for i := range samples {
				samples[i] = generate(seed, i, version, recorded)
			}
			if control := readAll(parsers, samples[:min(count, 100)], version, func(string, ...any) {}); len(control.misread) < len(parsers) {
				t.Errorf("without the gateway, only these parsers were caught breaking the rules: %v", control.misread)
			}

			arrived, formats := arrivals(w, version, samples), map[string]int{}
			for _, s := range arrived {
				formats[s.format()]++
			}
			counts := readAll(parsers, arrived, version, t.Errorf)
			t.Logf("of %d requests, %d arrived: %v; rejected by parsers: %v; misread: %v", count, len(arrived), formats, counts.rejected, counts.misread)
			// Neither the gateway nor a parser can pass by refusing.
			if len(arrived) < count/5 || len(formats) < 5 || slices.Min(slices.Collect(maps.Values(formats))) < count/50 {
				t.Error("too few requests arrived")
			}
			for name, n := range counts.rejected {
				if n > len(arrived)/15 {
					t.Errorf("%s rejected too many", name)
				}
			}
		})
	}
}
