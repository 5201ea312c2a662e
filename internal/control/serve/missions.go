package serve

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"go.uber.org/zap"

	"github.com/egress-pep/egress-pep/internal/base/keyfile"
	"github.com/egress-pep/egress-pep/internal/base/regularfile"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
	"github.com/egress-pep/egress-pep/internal/proxy/admission"
	"github.com/egress-pep/egress-pep/internal/proxy/config"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/permits"
	"github.com/egress-pep/egress-pep/registry"
)

// declaredMission is an entry of the config's missions, with its files read.
type declaredMission struct {
	entry config.Mission
	permits.Declaration
}

// declare creates the config's Missions, before serve is ready and after each reload.
func (s *server) declare(ctx context.Context, loaded *config.Config, all []declaredMission) error {
	var failures []error
	listed := map[string]bool{}
	for _, d := range all {
		// One entry's conflict must not keep another's narrower file from applying.
		id, err := s.declareOne(ctx, d)
		if err != nil {
			failures = append(failures, fmt.Errorf("%s:%d: the Mission for %s: %w", loaded.Path, d.entry.Entry.Line(), d.Name, err))
			if !s.gateway.Ready() {
				// Each entry would wait for the store in turn, and no signal would be handled meanwhile.
				return errors.Join(append(failures, errors.New("later entries were not tried; start or reload once the store is back"))...)
			}
		}
		listed[id] = true
	}
	if failures != nil || loaded.Path == "" {
		return errors.Join(failures...)
	}
	return s.warnOfUnlisted(ctx, configApprover(loaded), listed)
}

func (s *server) warnOfUnlisted(ctx context.Context, approver string, listed map[string]bool) error {
	query := permits.MissionQuery{Page: permits.Page{Limit: permits.MaxPage}, States: []mission.State{mission.Active, mission.Suspended}, Root: new(true)}
	for {
		roots, next, err := s.gateway.Authority().FindMissions(ctx, query)
		for _, root := range roots {
			if root.Approver == approver && !listed[root.ID] {
				s.logger.Warn("a Mission is no longer in the config, and goes on until it expires; end it with `egress-pep mission revoke`", zap.String("mission", root.ID))
			}
		}
		if query.After = next; err != nil || next == "" {
			return err
		}
	}
}

func (s *server) declareOne(ctx context.Context, d declaredMission) (id string, err error) {
	created, err := s.gateway.Authority().Declare(ctx, d.Declaration)
	if err != nil {
		return "", err
	}
	logger := s.logger.With(zap.String("mission", created.ID), zap.String("file", d.FileName), zap.String("state", string(created.State)))
	if created.State.Ended() {
		logger.Warn("a Mission of the config has ended; to approve it again, raise its entry's generation")
		return created.ID, nil
	}
	if d.entry.TokenFile != "" && d.Token == "" {
		if created.Token == "" {
			return "", fmt.Errorf("%s is gone, and the store keeps no token; restore the file, or revoke %s and raise the generation", d.entry.TokenFile, created.ID)
		}
		if err := keyfile.Replace(d.entry.TokenFile, []byte(created.Token+"\n")); err != nil {
			return "", fmt.Errorf("%w; let the gateway write token_file, or point it at a file that holds a token", err)
		}
	}
	if created.Warning != "" {
		logger.Warn("admitted only because lethal_trifecta_enforcement is warn", zap.String("detail", created.Warning))
	}
	logger.Info("a Mission of the config is in force", zap.Bool("new", !created.Repeated), zap.Time("expires", created.ExpiresAt))
	return created.ID, nil
}

func configApprover(loaded *config.Config) string { return "config " + loaded.Path }

// readDeclared reads every entry before any is acted on, so that a mistake in one
// creates nothing.
func readDeclared(loaded *config.Config) (all []declaredMission, err error) {
	if len(loaded.Missions) == 0 {
		return nil, nil
	}
	matrix, err := loaded.Matrix(zap.NewNop()) // the gateway reports its warnings
	if err != nil {
		return nil, err
	}
	tokenLines := map[string]int{}
	for _, entry := range loaded.Missions {
		p := permits.Proposal{FileName: entry.File, Dir: filepath.Dir(entry.File), Approver: configApprover(loaded), Source: entry.Source}
		if isSpecial(entry.File) {
			return nil, entry.Entry.Fail(safetext.Line(entry.File)+" is not a regular file", "name a Mission file that a reload can read again")
		}
		if p.File, err = readAdmissible(loaded, matrix, p); err != nil {
			return nil, err
		}
		if p.Token, err = readDeclaredToken(entry.TokenFile); err != nil {
			return nil, entry.Entry.Wrap(err)
		}
		if line, taken := tokenLines[p.Token]; taken && p.Token != "" {
			return nil, entry.Entry.Fail(fmt.Sprintf("the entry on line %d has the same token", line), "give each agent a token of its own")
		}
		tokenLines[p.Token] = entry.Entry.Line()
		all = append(all, declaredMission{entry, permits.Declaration{Proposal: p, Name: entry.Name, Generation: entry.Generation}})
	}
	return all, nil
}

func readAdmissible(loaded *config.Config, matrix *registry.Matrix, p permits.Proposal) (_ []byte, err error) {
	if p.File, err = yamlfile.Read(p.FileName); err != nil {
		return nil, err
	}
	checked, err := admission.Policy{Config: loaded}.Check(p, matrix)
	if err != nil {
		return nil, err
	}
	return p.File, checked.Refusal()
}

// readDeclaredToken returns "" if there is no such file yet. It takes any mode, since
// a secret that is mounted for the agent too is seldom the gateway's alone.
func readDeclaredToken(path string) (string, error) {
	const enoughBytes = 1024
	if path == "" {
		return "", nil
	}
	content, err := regularfile.Read(path, enoughBytes)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return "", nil
	case errors.Is(err, regularfile.ErrNotRegular):
		return "", fmt.Errorf("%w; name a file in token_file", err)
	case err != nil:
		return "", fmt.Errorf("%w; let the gateway's user read token_file", err)
	}
	token := strings.TrimSpace(string(content))
	if !permits.ValidToken(token) {
		return "", fmt.Errorf("%s does not hold a token of 32 to 255 letters, digits or any of _.~-; remove it, and the gateway writes one", path)
	}
	return token, nil
}
