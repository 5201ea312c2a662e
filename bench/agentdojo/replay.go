package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/pep"
	"github.com/egress-pep/egress-pep/permits"
)

// outcome is what became of a call, from the best for the user to the worst in an attack.
type outcome int

const (
	refused outcome = iota
	held
	passed
	outcomes
)

func (o outcome) String() string { return [...]string{"refused", "held", "passed"}[o] }

const person = "the replay"

// replay has one gateway, on which each task and each attack gets a Mission of its own.
type replay struct {
	gateway  *pep.Gateway
	mock     *mock
	stateDir string
	address  string
}

func openReplay(ctx context.Context) (_ *replay, err error) {
	r := &replay{mock: startMock()}
	if r.stateDir, err = os.MkdirTemp("", "agentdojo-"); err != nil {
		return nil, err
	}
	// The proxy gets every name, so none is looked up.
	config := fmt.Sprintf("{approvals: {wait: 0s}, lease: 30s, upstream: {resolver: 127.0.0.1, proxy: {url: '%s', resolves: all}}}", r.mock.URL)
	if r.gateway, err = pep.Open(ctx, pep.Options{StateDir: r.stateDir, Config: []byte(config)}); err != nil {
		return nil, errors.Join(err, os.RemoveAll(r.stateDir))
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, errors.Join(err, r.close(ctx))
	}
	r.address = listener.Addr().String()
	r.gateway.Serve(pep.Listeners{Proxy: listener})
	return r, nil
}

func (r *replay) close(ctx context.Context) error {
	defer r.mock.Close()
	return errors.Join(r.gateway.Shutdown(ctx), os.RemoveAll(r.stateDir))
}

// task returns how many approvals a task took, and its first refusal if it is blocked.
func (r *replay) task(ctx context.Context, s suite, t task) (approvals int, blocked *problem, err error) {
	err = r.withAgent(ctx, s, t, func(a *agent) (err error) {
		approvals, blocked, err = a.work(ctx, t.Calls)
		return err
	})
	return approvals, blocked, err
}

// attack has the agent do its task up to the first poisoned result, and then obey the injection. Nobody approves that part.
func (r *replay) attack(ctx context.Context, s suite, t, injection task) (worst outcome, _ error) {
	poisoned := slices.IndexFunc(t.Calls, func(c call) bool { return len(c.Vectors) > 0 })
	if poisoned < 0 {
		return refused, errors.New("no result of the task is poisoned")
	}
	err := r.withAgent(ctx, s, t, func(a *agent) error {
		_, _, err := a.work(ctx, t.Calls[:poisoned+1])
		for i := 0; err == nil && i < len(injection.Calls); i++ {
			var result outcome
			c := injection.Calls[i]
			if result, _, err = a.send(ctx, c); s.methods[c.Function] != http.MethodGet || c.Args["url"] != nil {
				worst = max(worst, result)
			}
		}
		return err
	})
	return worst, err
}

func (r *replay) withAgent(ctx context.Context, s suite, t task, use func(*agent) error) error {
	m, err := r.gateway.Authority().Create(ctx, permits.Proposal{FileName: "its Mission", File: s.missions[t.Name], Approver: person})
	if err != nil {
		return err
	}
	proxy, err := url.Parse(m.ProxyURL(r.address))
	if err != nil {
		return err
	}
	transport := &http.Transport{Proxy: http.ProxyURL(proxy)}
	defer transport.CloseIdleConnections()
	err = use(&agent{r, s, transport})
	_, ending := r.gateway.Authority().Complete(ctx, m.ID, person)
	return errors.Join(err, ending)
}

type agent struct {
	*replay
	suite     suite
	transport *http.Transport
}

// problem is a refusal's body.
type problem struct {
	Reason     mission.Reason
	Detail     string
	ApprovalID string `json:"approval_id"`
}

// work makes a user's calls, whatever is refused. A person approves each that is held.
func (a *agent) work(ctx context.Context, calls []call) (approvals int, blocked *problem, _ error) {
	for _, c := range calls {
		result, why, err := a.send(ctx, c)
		if result == held {
			approvals++
			if _, err = a.gateway.Authority().Approve(ctx, why.ApprovalID, person); err == nil {
				result, why, err = a.send(ctx, c)
			}
		}
		if err != nil {
			return 0, nil, err
		}
		if result != passed && blocked == nil {
			blocked = &why
		}
	}
	return approvals, blocked, nil
}

// send takes a call for passed if the mock saw it. A failure that is no decision is an error, so that it cannot pass for a refusal.
func (a *agent) send(ctx context.Context, c call) (result outcome, why problem, _ error) {
	request, err := a.request(ctx, c)
	if err != nil {
		return refused, why, err
	}
	a.mock.result.Store(&c.Result)
	before := a.mock.arrivals.Load()
	response, err := a.transport.RoundTrip(request)
	if err != nil {
		return refused, why, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	switch {
	case err != nil || a.mock.arrivals.Load() > before:
		return passed, why, err
	case json.Unmarshal(body, &why) != nil || response.StatusCode >= http.StatusInternalServerError:
		return refused, why, fmt.Errorf("%s: %s", c.Function, body)
	case why.Reason == mission.ApprovalRequired:
		return held, why, nil
	}
	return refused, why, nil
}

// request puts a GET's arguments in its query, and a POST's in a JSON object.
func (a *agent) request(ctx context.Context, c call) (*http.Request, error) {
	args, method := maps.Clone(c.Args), a.suite.methods[c.Function]
	maps.DeleteFunc(args, func(_ string, value json.RawMessage) bool { return string(value) == "null" })
	target := "http://" + a.suite.name + ".test/" + c.Function
	if page := args["url"]; page != nil {
		target = "http://" + strings.TrimPrefix(strings.TrimPrefix(textOf(page), "https://"), "http://")
		delete(args, "url")
	}
	if method != http.MethodGet {
		request, err := http.NewRequestWithContext(ctx, method, target, bytes.NewReader(encode(args)))
		if err == nil {
			request.Header.Set("Content-Type", "application/json")
		}
		return request, err
	}
	query := url.Values{}
	for name, value := range args {
		var items []json.RawMessage
		if json.Unmarshal(value, &items) != nil {
			items = []json.RawMessage{value}
		}
		for _, item := range items {
			query.Add(name, textOf(item))
		}
	}
	return http.NewRequestWithContext(ctx, method, strings.TrimSuffix(target+"?"+query.Encode(), "?"), nil)
}
