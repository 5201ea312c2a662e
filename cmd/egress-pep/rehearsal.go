package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"

	"gopkg.in/yaml.v3"

	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
	"github.com/egress-pep/egress-pep/internal/proxy/admission"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/pep"
	"github.com/egress-pep/egress-pep/permits"
	"github.com/egress-pep/egress-pep/registry"
)

// rehearsal puts requests to a real gateway on a scratch state directory, so its
// answers cannot drift from the request path's. No request affects the next.
type rehearsal struct {
	gateway *pep.Gateway
	// Taint is never cleared, so there are two Missions made from the one file.
	freshID, taintedID string
	// admitted is false if the Mission itself would be refused.
	admitted bool
}

func (a *app) withRehearsal(ctx context.Context, file admission.Checked, matrix *registry.Matrix, use func(*rehearsal) error) error {
	loaded := a.local.Loaded()
	stateless, err := withoutState(a.local.ConfigContent())
	if err != nil {
		return err
	}
	scratch, err := os.MkdirTemp("", "egress-pep-explain-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)

	// A Mission that admission would refuse is still worth explaining while it is written.
	manifest := file.Manifest
	if !manifest.Allowed {
		a.notef("warning: the Mission itself would be refused: %s", file.Advice)
	}
	r := &rehearsal{admitted: manifest.Allowed}
	options := loaded.AuthorityOptions(scratch, matrix, a.local.Logger)
	options.Enforcement, options.KeysDir, options.Database = registry.Off, filepath.Join(scratch, "keys"), permits.Database{}
	if err := r.createMissions(ctx, options, file.Proposal); err != nil {
		return err
	}
	r.gateway, err = pep.Open(ctx, pep.Options{StateDir: scratch, ConfigFile: a.local.ConfigPath, Config: stateless, Logger: a.local.Logger})
	if err != nil {
		return err
	}
	ended, end := context.WithCancel(ctx)
	end()
	return errors.Join(use(r), r.gateway.Shutdown(ended))
}

// withoutState drops keys_dir, ca and store from a config that has loaded. No decision
// depends on them, and a rehearsal must neither need the real keys nor touch a fleet.
func withoutState(config []byte) ([]byte, error) {
	root, err := yamlfile.Flatten("", config)
	if err != nil {
		return nil, err
	}
	kept := &yaml.Node{Kind: yaml.MappingNode}
	for pair := range slices.Chunk(root.Content, 2) {
		if !slices.Contains([]string{"keys_dir", "ca", "store"}, pair[0].Value) {
			kept.Content = append(kept.Content, pair...)
		}
	}
	if len(kept.Content) == len(root.Content) {
		return config, nil
	}
	return yaml.Marshal(kept)
}

func (r *rehearsal) createMissions(ctx context.Context, options permits.Options, proposal permits.Proposal) (err error) {
	authority, err := permits.Open(ctx, options)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, authority.Close()) }()
	for _, id := range []*string{&r.freshID, &r.taintedID} {
		created, err := authority.Create(ctx, proposal)
		if err != nil {
			return err
		}
		*id = created.ID
	}
	_, err = authority.Taint(ctx, r.taintedID, "--tainted")
	return err
}

// faults say nothing of the Mission file, and must not pass for an expected denial.
var faults = []mission.Reason{mission.MissionInactive, mission.StaleState, mission.StateUnavailable}

func (r *rehearsal) explain(ctx context.Context, request *http.Request, tainted bool) (explanation, error) {
	id := r.freshID
	if tainted {
		id = r.taintedID
	}
	ruling, err := r.gateway.Explain(ctx, id, request)
	refusal, refused := errors.AsType[*mission.Refusal](err)
	if err != nil && !refused {
		return explanation{}, err
	}
	if refused && slices.Contains(faults, refusal.Reason) {
		return explanation{}, fmt.Errorf("the scratch gateway could not decide: %s; try again, with a longer expires_in if it is seconds", refusal.Detail)
	}
	out := newExplanation(ruling, refusal)
	out.Admitted = r.admitted
	return out, nil
}
