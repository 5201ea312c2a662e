package main

import (
	"bytes"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
	"github.com/egress-pep/egress-pep/internal/proxy/admission"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/permits"
)

// runProposal returns run's Mission: the file, with what the flags add. The result
// is one file, so that what is stored is all that was approved.
func (a *app) runProposal(f *runFlags, program string) (checked admission.Checked, err error) {
	proposal := permits.Proposal{Approver: actor(), File: fmt.Appendf(nil, "goal: %q\n", "Run "+safetext.Short(filepath.Base(program)))}
	if f.missionFile != "" {
		if proposal, err = readProposal(a, f.missionFile); err != nil {
			return checked, err
		}
	}
	return a.checkWithFlags(proposal, f)
}

func (a *app) checkWithFlags(proposal permits.Proposal, f *runFlags) (checked admission.Checked, err error) {
	if f.missionFile != "" {
		if checked, err = checkToRun(a, proposal); err != nil {
			return checked, err
		}
	}
	if proposal, err = a.applyRunFlags(proposal, f); err != nil || bytes.Equal(proposal.File, checked.File) && checked.Spec != nil {
		return checked, err
	}
	return checkToRun(a, proposal)
}

// applyRunFlags adds what the flags grant or change to a Mission file.
func (a *app) applyRunFlags(proposal permits.Proposal, f *runFlags) (permits.Proposal, error) {
	if len(f.allow) == 0 && len(f.hostPorts) == 0 && f.expiresIn == "" {
		return proposal, nil
	}
	root, err := yamlfile.Flatten(proposal.FileName, proposal.File)
	if err != nil {
		return proposal, err
	}
	if f.expiresIn != "" {
		*member(root, "expires_in") = *yamlfile.Quoted(f.expiresIn)
	}
	if err := addReadGrants(root, f.allow); err != nil {
		return proposal, err
	}
	if len(f.allow) > 0 {
		*member(root, "accept_trifecta") = *yamlfile.Quoted("true")
		a.notef("--allow accepts the lethal trifecta: the command can read your files, take in untrusted content, and send data in the URLs that it may read")
	}
	hostPorts, err := hostPortURLs(f.hostPorts)
	if err != nil {
		return proposal, err
	}
	for i, url := range hostPorts {
		addGrant(root, fmt.Sprintf("--host-port %d", i+1), url)
	}
	if len(hostPorts) > 0 {
		*member(root, "accept_trifecta") = *yamlfile.Quoted("true")
		a.notef("--host-port accepts the lethal trifecta: the gateway does not see what the command sends to that server, or where it is passed on")
	}
	proposal.FileName = "the Mission with run's flags"
	proposal.File, err = yaml.Marshal(root)
	return proposal, err
}

func addReadGrants(root *yaml.Node, urls []string) error {
	for i, url := range urls {
		if !strings.Contains(url, "://") {
			url = "https://" + url
		}
		pattern, err := mission.ParsePattern(url)
		if err != nil {
			return usagef("--allow: %w", err)
		}
		if pattern.Scheme == mission.SchemeTCP {
			return usagef("--allow grants reads, and a tcp:// connection is a write; put it in a Mission file, or use --host-port for localhost")
		}
		addGrant(root, fmt.Sprintf("--allow %d", i+1), url)
	}
	return nil
}

func addGrant(root *yaml.Node, name, url string) {
	grants := member(root, "grants")
	if single := *grants; grants.Kind != yaml.SequenceNode {
		if *grants = (yaml.Node{Kind: yaml.SequenceNode}); single.Kind == yaml.MappingNode {
			grants.Content = []*yaml.Node{&single}
		}
	}
	grants.Content = append(grants.Content, &yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{
		yamlfile.Quoted("name"), yamlfile.Quoted(name), yamlfile.Quoted("url"), yamlfile.Quoted(url),
	}})
}

// member returns a key's value, adding the key if the mapping lacks it.
func member(mapping *yaml.Node, key string) *yaml.Node {
	for pair := range slices.Chunk(mapping.Content, 2) {
		if pair[0].Value == key {
			return pair[1]
		}
	}
	value := &yaml.Node{}
	mapping.Content = append(mapping.Content, yamlfile.Quoted(key), value)
	return value
}
