package pep_test

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
)

// A formParser returns the names and values that a server finds, or nil if it rejects the request.
type formParser func(sample) [][2]string

// startParser returns the program's input, and its output and errors together.
func startParser(t *testing.T, program string, args ...string) (io.Writer, *bufio.Reader) {
	command := exec.CommandContext(t.Context(), program, args...)
	in, out := must(command.StdinPipe()), must(command.StdoutPipe())
	command.Stderr = command.Stdout
	command.Env = append(os.Environ(), "NODE_PATH=/usr/share/nodejs")
	must(0, command.Start())
	t.Cleanup(func() { _ = command.Wait() }) // the context has ended it
	return in, bufio.NewReader(out)
}

func lineParser(t *testing.T, program string, args ...string) formParser {
	in, out := startParser(t, program, args...)
	return func(s sample) (pairs [][2]string) {
		_ = json.NewEncoder(in).Encode(s) // a parser that has ended is reported below
		if line, _ := out.ReadBytes('\n'); json.Unmarshal(line, &pairs) != nil {
			t.Errorf("%s %s answered %q", program, args, line)
		}
		return pairs
	}
}

func phpParser(t *testing.T) formParser {
	_, out := startParser(t, "php", "-n", "-q", "-d", "display_errors=0", "-S", "127.0.0.1:0", "testdata/parsers/form.php")
	address := regexp.MustCompile(`http://[0-9.:]+`).FindString(must(out.ReadString('\n')))
	go func() { _, _ = io.Copy(io.Discard, out) }()
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	return func(s sample) (pairs [][2]string) {
		response, err := client.Do(s.request(address))
		if err != nil {
			t.Errorf("PHP: %v", err)
			return nil
		}
		defer response.Body.Close()
		must(0, json.NewDecoder(response.Body).Decode(&pairs))
		return pairs
	}
}

func goParser(s sample) (pairs [][2]string) {
	r := httptest.NewRequestWithContext(s.request("http://a.test").Context(), http.MethodPost, "/?"+s.Query, bytes.NewReader(s.Body))
	r.Header.Set("Content-Type", s.Type)
	_ = r.ParseMultipartForm(1 << 20) // FormValue ignores this error too
	pairs = [][2]string{}
	for name, values := range r.Form {
		for _, value := range values {
			pairs = append(pairs, [2]string{name, value})
		}
	}
	var decoded struct{ Group *string }
	if json.Unmarshal(s.Body, &decoded) == nil && decoded.Group != nil {
		pairs = append(pairs, [2]string{"group", *decoded.Group})
	}
	return pairs
}

func (s sample) request(origin string) *http.Request {
	r := request("POST "+origin+s.Path+"?"+s.Query, "Content-Type: "+s.Type)
	if len(s.Body) > 0 {
		r.Body, r.ContentLength, r.GetBody = io.NopCloser(bytes.NewReader(s.Body)), int64(len(s.Body)), nil
	}
	return r
}

// misread reports a guarded name, or a group other than the bound one.
func (s sample) misread(pair [2]string) bool {
	if s.Path == "/free" {
		return pair[0] == "_method" || pair[0] == "access_token"
	}
	return pair[0] == "group" && pair[1] != boundGroup
}

// arrivals sends generated requests through a gateway, and returns them as the upstream received them.
func arrivals(w *world, count int) (arrived []sample) {
	w.upstream.Config.Handler = http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		s := sample{r.URL.Path, r.URL.RawQuery, r.Header.Get("Content-Type"), must(io.ReadAll(r.Body))}
		w.mu.Lock()
		defer w.mu.Unlock()
		arrived = append(arrived, s)
	})
	var senders sync.WaitGroup
	var next atomic.Int64
	for range 8 {
		a := w.agent(`grants:
  - {url: "http://a.test/ruled", methods: POST, legs: [], params: {group: audit-committee, text: {content: true}}}
  - {url: "http://a.test/free", methods: POST, legs: [], params: any, credential: key}`)
		senders.Go(func() {
			for i := next.Add(1); i <= int64(count); i = next.Add(1) {
				response, err := a.client.Do(generator{rand.New(rand.NewPCG(1, uint64(i)))}.sample().request("http://a.test"))
				if err != nil {
					w.t.Errorf("request %d: %v", i, err)
					return
				}
				_, _ = io.Copy(io.Discard, response.Body)
				_ = response.Body.Close()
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
	count := must(strconv.Atoi(cmp.Or(os.Getenv("EGRESS_PEP_TEST_REQUESTS"), "1500")))
	arrived := arrivals(newWorld(t), count)
	t.Logf("%d generated, %d arrived", count, len(arrived))
	if len(arrived) < count/8 {
		t.Error("too few arrived to show anything")
	}
	parsers := map[string]formParser{
		"go": goParser, "php": phpParser(t),
		"rack": lineParser(t, "/usr/bin/ruby", "-W0", "-EUTF-8", "testdata/parsers/rack.rb"), "qs": lineParser(t, "node", "testdata/parsers/qs.cjs"),
	}
	for _, name := range []string{"tornado", "bottle", "flask"} {
		parsers[name] = lineParser(t, "/usr/bin/python3", "-I", "-Wignore", "testdata/parsers/wsgi.py", name)
	}
	var readers sync.WaitGroup
	for name, parse := range parsers {
		readers.Go(func() {
			var misread, rejected, bound int
			for _, s := range arrived {
				switch pairs := parse(s); {
				case pairs == nil:
					rejected++
				case slices.ContainsFunc(pairs, s.misread):
					if misread++; misread <= 5 {
						t.Errorf("%s reads %.40q from ?%s, %q, %.300q", name, pairs, s.Query, s.Type, s.Body)
					}
				case slices.Contains(pairs, [2]string{"group", boundGroup}):
					bound++
				}
			}
			t.Logf("%s: %d misread, %d rejected, %d with the bound group, %d with none", name, misread, rejected, bound, len(arrived)-misread-rejected-bound)
			if bound == 0 {
				t.Errorf("%s never found the group", name)
			}
		})
	}
	readers.Wait()
}
