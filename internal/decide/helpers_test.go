package decide_test

import (
	"errors"
	"flag"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/egress-pep/egress-pep/custody"
	"github.com/egress-pep/egress-pep/internal/decide"
	"github.com/egress-pep/egress-pep/internal/inspect"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/registry"
)

var epoch = time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)

func TestMain(m *testing.M) {
	// Set before parsing, so that the command line can still choose another seed.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var matrix = must(registry.Load(registry.Sources{}))

// parse reads a Mission file. Text after "profile:" is a list of grants as a profile would make them.
func parse(file string) *mission.Spec {
	own, compiled, usesProfile := strings.Cut(file, "profile:")
	if !usesProfile {
		return must(mission.Parse("file", []byte(file)))
	}
	return must(mission.ParseCompiled("file", []byte(own+"\ngrants: [{profile: p}]"), []byte("["+compiled+"]")))
}

// chain returns active Missions from their files, the root's first.
func chain(files ...string) *decide.Missions {
	missions := &decide.Missions{State: mission.Active, Version: 1, ExpiresAt: epoch.Add(time.Hour)}
	for i, file := range slices.Backward(files) {
		missions.Chain = append(missions.Chain, decide.Mission{ID: fmt.Sprint("m", i), Spec: parse(file)})
	}
	return missions
}

// newFacts are complete, for a family that has private data and is not tainted.
func newFacts() *decide.Facts {
	return &decide.Facts{
		Settings: decide.Settings{ParsedBodyBytes: 1 << 10, Matrix: matrix, Vault: custody.NewVault(custody.VaultOptions{})},
		Now:      epoch, Family: decide.Family{ID: "m0", Legs: mission.Trifecta}, Usage: &decide.Usage{}, Complete: true,
	}
}

// request reads "METHOD URL [BODY]", followed by lines of "Name: value". A body is JSON or a form.
func request(text string) decide.Request {
	lines := strings.Split(text, "\n")
	words := append(strings.SplitN(lines[0], " ", 3), "")
	if words[0] == mission.MethodTCP {
		return decide.Request{Message: inspect.Connection(must(mission.ParseOrigin("https", words[1])))}
	}
	m := inspect.Message{Method: words[0], URL: must(mission.ParseURL(words[1])), Header: http.Header{}, Body: inspect.NewBody([]byte(words[2]))}
	if strings.HasPrefix(words[2], "{") {
		m.Header["Content-Type"] = []string{"application/json"}
	} else if words[2] != "" {
		m.Header["Content-Type"] = []string{"application/x-www-form-urlencoded"}
	}
	for _, line := range lines[1:] {
		name, value, _ := strings.Cut(line, ": ")
		m.Header[name] = []string{value}
	}
	return decide.Request{Message: m}
}

// outcome is "read", "write", "answer", "ask", "missing", or a refusal's reason and constraint.
func outcome(plan *decide.Plan, err error) string {
	if denial, denied := errors.AsType[*decide.Denial](err); denied && plan == nil {
		return strings.TrimSpace(string(denial.Refusal.Reason) + " " + denial.Refusal.Constraint)
	}
	if _, missing := errors.AsType[*decide.Missing](err); missing && plan == nil {
		return "missing"
	}
	switch {
	case err != nil:
		return "fault: " + err.Error()
	case plan.Answer != nil:
		return "answer"
	case plan.Approval != nil:
		return "ask"
	case plan.Write:
		return "write"
	}
	return "read"
}

func bodyOf(plan *decide.Plan) string { return string(must(plan.Request.Body.Bytes(1 << 20))) }

func tainted(f *decide.Facts) { f.Family.TaintedBy = "a page" }

func vouch(digests ...string) func(*decide.Facts) {
	return func(f *decide.Facts) {
		tainted(f)
		f.Vouched = map[string]bool{}
		for _, digest := range digests {
			f.Vouched[digest] = true
		}
	}
}
