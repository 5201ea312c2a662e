package config

import (
	"fmt"
	"net/netip"
	"path/filepath"

	"github.com/egress-pep/egress-pep/custody"
	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
)

const maxMissions = 10_000

// Mission is one that serve creates as it starts.
type Mission struct {
	File      string
	Source    netip.Addr
	TokenFile string
	// Generation starts at 1. Another value approves the entry again.
	Generation int64
	// Name is what the store knows the entry by: its address, or else its token
	// file as it was written, which is the same on every machine of a fleet.
	Name string
	// Entry gives an error its file and line.
	Entry yamlfile.Node
}

func (c reader) readMissions(list yamlfile.Node) error {
	sources, tokenFiles := map[netip.Addr]int{}, map[string]int{}
	return list.Each(func(n yamlfile.Node) error {
		if len(c.Missions) == maxMissions {
			return n.Fail(fmt.Sprintf("there are more than %d entries", maxMissions), "create the others with `egress-pep mission create`")
		}
		m, err := c.readMission(n)
		if err != nil {
			return err
		}
		if line, taken := sources[m.Source]; taken && m.Source.IsValid() {
			return n.Fail(fmt.Sprintf("the entry on line %d has the same source", line), "give each agent an address of its own")
		}
		if line, taken := tokenFiles[m.TokenFile]; taken && m.TokenFile != "" {
			return n.Fail(fmt.Sprintf("the entry on line %d has the same token_file", line), "give each agent a file of its own")
		}
		sources[m.Source], tokenFiles[m.TokenFile] = n.Line(), n.Line()
		c.Missions, c.trustedFiles = append(c.Missions, m), append(c.trustedFiles, m.File)
		if m.TokenFile != "" {
			c.secrets = append(c.secrets, custody.Source{File: m.TokenFile})
		}
		return nil
	})
}

func (c reader) readMission(n yamlfile.Node) (Mission, error) {
	m := Mission{Generation: 1, Entry: n}
	err := n.Decode(yamlfile.Fields{
		"file":       yamlfile.Into(&m.File, yamlfile.Parsed(c.parsePath)),
		"source":     yamlfile.Into(&m.Source, yamlfile.Parsed(parseAddr)),
		"generation": yamlfile.Into(&m.Generation, yamlfile.Node.Count),
		"token_file": yamlfile.Into(&m.TokenFile, yamlfile.Parsed(func(text string) (string, error) {
			m.Name = "token_file " + filepath.Clean(text)
			return c.parsePath(text)
		})),
	})
	switch m.Source = m.Source.WithZone(""); {
	case err != nil:
		return m, err
	case m.File == "":
		return m, n.Fail("the entry names no Mission", "add file: with the path of one")
	case m.Generation == 0:
		return m, n.Fail("the generation is 0", "count from 1")
	case m.Source.IsUnspecified() || m.Source.IsMulticast():
		return m, n.Fail("no connection comes from "+m.Source.String(), "write the agent's own address")
	case m.Source.IsValid():
		m.Name = "source " + m.Source.String()
	case m.TokenFile == "":
		return m, n.Fail("no agent could use this Mission", "add source: with its address, or token_file:")
	}
	return m, nil
}
