package config

import (
	"bytes"
	"errors"
	"regexp"

	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
)

var errStoreUnknown = errors.New("the config does not say for sure which store to use")

// ParseStoreOnly returns the defaults, with the store and keys_dir of a config that does not
// load. It fails if the file may mean a database whose address it cannot read.
func ParseStoreOnly(path string, content []byte) (*Config, error) {
	c, err := Parse(path, nil)
	if err != nil {
		return nil, err
	}
	if root, err := yamlfile.Parse(path, content); err == nil {
		if n, found := root.Field("keys_dir"); found {
			c.keysDir, _ = yamlfile.Parsed(c.parsePath)(n) // with the wrong keys a revocation still works, and only its audit record fails
		}
		if n, found := root.Field("store"); found && (reader{c}).readStore(n) != nil {
			return nil, errStoreUnknown
		}
	}
	// Dropping NULs lets the search below work on UTF-16 too.
	uncommented := regexp.MustCompile(`(?m)(^|\s)#.*`).ReplaceAll(bytes.ReplaceAll(content, []byte{0}, nil), nil)
	if !c.Store.IsFleet() && (len(content) > yamlfile.MaxBytes || regexp.MustCompile(`(?i)postgres(ql)?:/`).Match(uncommented)) {
		return nil, errStoreUnknown
	}
	return c, nil
}
