package runner

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"go.uber.org/zap"
	"gopkg.in/yaml.v3"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
	"github.com/egress-pep/egress-pep/internal/proxy/admission"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/permits"
)

// check returns the Mission to run: the proposal, with what the options add.
func (r *Runner) check(proposal permits.Proposal) (checked admission.Checked, err error) {
	loaded, err := r.Setup.Config()
	if err != nil {
		return checked, err
	}
	matrix, err := loaded.Matrix(zap.NewNop()) // the gateway reports its warnings
	if err != nil {
		return checked, err
	}
	policy := admission.Policy{Config: loaded}
	// A mistake in the user's file must be reported at its own line, which Extend would move.
	if r.MissionFile != "" && r.changesMission() {
		if _, err := policy.Check(proposal, matrix); err != nil {
			return checked, err
		}
	}
	if proposal, err = r.Extend(proposal); err != nil {
		return checked, err
	}
	return policy.Check(proposal, matrix)
}

func (r *Runner) changesMission() bool {
	return len(r.Allow)+len(r.HostPorts)+len(r.Read)+len(r.Write) > 0 || r.ExpiresIn+r.Workspace != "" || r.addsPrivateData
}

// Extend adds what the options grant or change to a Mission file. The result is one file,
// so that what is stored is all that was approved.
func (r *Runner) Extend(proposal permits.Proposal) (permits.Proposal, error) {
	if !r.changesMission() {
		return proposal, nil
	}
	root, err := yamlfile.Flatten(proposal.FileName, proposal.File)
	if err != nil {
		return proposal, err
	}
	if r.ExpiresIn != "" {
		*member(root, "expires_in") = *yamlfile.Quoted(r.ExpiresIn)
	}
	if err := r.addFiles(root); err != nil {
		return proposal, err
	}
	if err := addReadGrants(root, r.Allow); err != nil {
		return proposal, err
	}
	if len(r.Allow) > 0 {
		*member(root, "accept_trifecta") = *yamlfile.Quoted("true")
		r.Setup.Notef("--allow accepts the lethal trifecta: the command can read your files, take in untrusted content, and send data in the URLs that it may read")
	}
	hostPorts, err := hostPortURLs(r.HostPorts)
	if err != nil {
		return proposal, err
	}
	for i, url := range hostPorts {
		addGrant(root, fmt.Sprintf("--host-port %d", i+1), url)
	}
	if len(hostPorts) > 0 {
		*member(root, "accept_trifecta") = *yamlfile.Quoted("true")
		r.Setup.Notef("--host-port accepts the lethal trifecta: the gateway does not see what the command sends to that server, or where it is passed on")
	}
	proposal.FileName = "the Mission with run's flags"
	proposal.File, err = yaml.Marshal(root)
	return proposal, err
}

func (r *Runner) addFiles(root *yaml.Node) error {
	if r.addsPrivateData {
		appendTo(member(root, "tools"), yamlfile.Quoted("fs.read"))
	}
	if r.Workspace == "" && len(r.Read)+len(r.Write) == 0 {
		return nil
	}
	files := member(root, "files")
	if mission.Workspace(r.Workspace) == mission.SharedFiles {
		if *files = *yamlfile.Quoted(r.Workspace); len(r.Read)+len(r.Write) > 0 {
			return errors.New("--workspace shared confines no file, so leave out --read and --write")
		}
		return nil
	}
	if files.Kind != yaml.MappingNode {
		*files = yaml.Node{Kind: yaml.MappingNode}
	}
	if r.Workspace != "" {
		if !slices.Contains([]mission.Workspace{mission.LiveWorkspace, mission.CopiedWorkspace, mission.ReadOnlyWorkspace}, mission.Workspace(r.Workspace)) {
			return fmt.Errorf("--workspace %s is not a mode; use live, copy or read_only, or shared to confine no file", safetext.Quote(r.Workspace))
		}
		*member(files, "workspace") = *yamlfile.Quoted(r.Workspace)
	}
	workDir, err := os.Getwd()
	for i, path := range slices.Concat(r.Read, r.Write) {
		appendTo(member(files, map[bool]string{true: "read", false: "write"}[i < len(r.Read)]), yamlfile.Quoted(absolute(path, workDir)))
	}
	return err
}

// appendTo adds an item to a list, for which a single value may stand.
func appendTo(list, item *yaml.Node) {
	if single := *list; list.Kind != yaml.SequenceNode {
		if *list = (yaml.Node{Kind: yaml.SequenceNode}); single.Kind != 0 && single.ShortTag() != "!!null" {
			list.Content = []*yaml.Node{&single}
		}
	}
	list.Content = append(list.Content, item)
}

func addReadGrants(root *yaml.Node, urls []string) error {
	for i, url := range urls {
		if !strings.Contains(url, "://") {
			url = "https://" + url
		}
		pattern, err := mission.ParsePattern(url)
		if err != nil {
			return fmt.Errorf("--allow: %w", err)
		}
		if pattern.Scheme == mission.SchemeTCP {
			return errors.New("--allow grants reads, and a tcp:// connection is a write; put it in a Mission file, or use --host-port for localhost")
		}
		addGrant(root, fmt.Sprintf("--allow %d", i+1), url)
	}
	return nil
}

func addGrant(root *yaml.Node, name, url string) {
	appendTo(member(root, "grants"), &yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{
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
