package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/egress-pep/egress-pep/internal/base/keyfile"
	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
	"github.com/egress-pep/egress-pep/internal/proxy/login"
)

const (
	loginSyncEvery = time.Second
	maxDateBytes   = 40
)

// loginSource says where an agent keeps its own login.
type loginSource struct {
	seededFile
	// env, if it is set, holds a token that needs no refresh.
	env string
	// members are the parts of the file that belong to this login. The rest may be other secrets.
	members []string
	// tokens and dates are the dotted paths of what a refresh changes.
	tokens, dates []string
}

func readLoginSource(n yamlfile.Node) (*loginSource, error) {
	s, text := &loginSource{}, yamlfile.Node.Text
	err := n.Decode(s.fields(yamlfile.Fields{
		"env":     yamlfile.Into(&s.env, yamlfile.Parsed(parseVariableName)),
		"members": yamlfile.ListInto(&s.members, text),
		"tokens":  yamlfile.ListInto(&s.tokens, text),
		"dates":   yamlfile.ListInto(&s.dates, text),
	}))
	if err == nil && (s.file == "" || s.from == "" || len(s.members) == 0 || len(s.tokens) == 0) {
		err = n.Fail("the login is incomplete", "give it from, file, members and tokens")
	}
	return s, err
}

// loginCopy is an agent's own login for the length of one run.
//
// The agent gets a copy, and the user's file stays hidden. Otherwise the agent could put a
// stranger's login there, for the next start to pin. A refresh token works once, so the two
// files are kept in step while the agent runs.
type loginCopy struct {
	pins     *login.Pins
	source   *loginSource
	home     *home
	userFile string
	// agreed holds the tokens that both files had after the last sync.
	agreed []string
}

func (l *Launch) useOwnLogin(s *loginSource, in inputs, note func(string)) error {
	l.Pins = &login.Pins{}
	if token := os.Getenv(s.env); token != "" {
		l.Pins.Add(token)
		l.Env = append(l.Env, s.env+"="+token)
		return nil
	}
	own := &loginCopy{pins: l.Pins, source: s, home: l.home, userFile: in.path(s.from)}
	if err := own.sync(); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	var loop sync.WaitGroup
	loop.Go(func() {
		for ctx.Err() == nil {
			select {
			case <-ctx.Done():
			case <-time.After(loginSyncEvery):
				_ = own.sync() // either file may be half written, and the next sync tries again
			}
		}
	})
	l.stopSync = func() {
		cancel()
		loop.Wait()
		if err := errors.Join(own.sync(), own.home.Remove(s.file)); err != nil {
			note(fmt.Sprintf("warning: you may have to log in again: %v", err))
		}
	}
	return nil
}

func (s *loginSource) tokensOf(d document) []string {
	tokens := make([]string, len(s.tokens))
	for i, dotted := range s.tokens {
		holder, key := member(d, dotted)
		tokens[i], _ = holder[key].(string)
	}
	return tokens
}

// sync passes a refresh on, from whichever file has had one. The user's file wins.
func (l *loginCopy) sync() error {
	user, err := readUserDocument(l.userFile)
	if err != nil {
		return err
	}
	current := l.source.tokensOf(user)
	if current[0] == "" {
		return fmt.Errorf("there is no login in %s; log in to the agent outside the sandbox first, or use --login key", l.userFile)
	}
	// A copy that does not parse may be half written, and is left for the next sync.
	copied, _ := l.home.readDocument(l.source.file)
	switch refreshed := l.source.tokensOf(copied); {
	case !slices.Equal(current, l.agreed), copied != nil && refreshed[0] == "":
		return l.copyIn(user, current)
	case copied != nil && !slices.Equal(refreshed, current):
		return l.copyOut(user, copied, refreshed)
	}
	return nil
}

func (l *loginCopy) copyIn(user document, tokens []string) error {
	for _, token := range tokens {
		l.pins.Add(token)
	}
	copied := document{}
	for _, key := range l.source.members {
		copyMember(copied, user, key)
	}
	err := l.home.writeDocument(l.source.file, copied)
	if err == nil {
		l.agreed = tokens
	}
	return err
}

// copyOut takes from the agent's file only tokens that the provider gave, and their dates.
func (l *loginCopy) copyOut(user, copied document, tokens []string) error {
	for i, token := range tokens {
		if token != l.agreed[i] && !l.pins.Has(token) {
			return errors.New("the agent's login holds a token that did not come from a refresh of yours, so it was not saved")
		}
	}
	for _, dotted := range l.source.tokens {
		copyMember(user, copied, dotted)
	}
	for _, dotted := range l.source.dates {
		if holder, key := member(copied, dotted); len(fmt.Sprint(holder[key])) <= maxDateBytes {
			copyMember(user, copied, dotted)
		}
	}
	content, err := encodeDocument(l.userFile, user)
	if err != nil {
		return err
	}
	target, err := filepath.EvalSymlinks(l.userFile)
	if err == nil {
		err = keyfile.Replace(target, content)
	}
	if err == nil {
		l.agreed = tokens
	}
	return err
}
