// Package openapi drafts a version 2 profile from an OpenAPI 3 description. The description may be a
// stranger's, so it never chooses a secret, and nothing is fetched or read on its word.
package openapi

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/oasdiff/yaml"

	"github.com/egress-pep/egress-pep/internal/base/lazy"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
)

const (
	// MaxBytes is the size of the largest description.
	MaxBytes = 128 << 20
	// maxOperations is as many as one entry of a Mission can allow.
	maxOperations = 500
	maxNameBytes  = 100
	maxPathBytes  = 1000
)

// Description is a parsed OpenAPI file.
type Description struct {
	document   document
	references references
	// Operations are in order of path and method.
	Operations []Operation
}

// Operation is one method of one path.
type Operation struct {
	// Name is the one that it gets in a profile.
	Name    string   `json:"name"`
	Method  string   `json:"method"`
	Path    string   `json:"path"`
	Summary string   `json:"summary"`
	Tags    []string `json:"tags"`

	// own has its path's servers and parameters after its own.
	own operation
}

var (
	// methods leaves out TRACE and CONNECT, which no grant can have.
	methods   = []string{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"}
	wordStart = lazy.Regexp(`([a-z0-9])([A-Z])`)
	nonWord   = lazy.Regexp(`[^a-z0-9]+`)
)

// Parse reads JSON or YAML.
func Parse(content []byte) (_ *Description, err error) {
	if content = bytes.TrimPrefix(content, []byte("\uFEFF")); !json.Valid(content) {
		if content, err = yaml.YAMLToJSON(content); err != nil {
			return nil, fmt.Errorf("it is neither JSON nor YAML (%s); correct it", safetext.Short(err.Error()))
		}
	}
	d := &Description{references: references{root: content, members: map[string]map[string]json.RawMessage{}}}
	switch d.document = read[document](&d.references, content); {
	case d.document.Swagger != nil:
		return nil, errors.New("it is Swagger 2; convert it to OpenAPI 3 first")
	case !bytes.HasPrefix(bytes.Trim(d.document.OpenAPI, `"`), []byte("3")):
		return nil, errors.New(`it has no "openapi: 3.x"; give an OpenAPI 3 description`)
	}
	taken := names{}
	for _, path := range slices.Sorted(maps.Keys(d.document.Paths)) {
		item, byMethod := read[pathItem](&d.references, d.document.Paths[path]), read[map[string]json.RawMessage](&d.references, d.document.Paths[path])
		for _, method := range methods {
			if raw := byMethod[strings.ToLower(method)]; raw != nil {
				own := read[operation](&d.references, raw)
				own.Servers, own.Parameters = append(own.Servers, item.Servers...), append(own.Parameters, item.Parameters...)
				d.Operations = append(d.Operations, Operation{
					Name: taken.add(cmp.Or(Identifier(own.OperationID), Identifier(method+" "+path))), Method: method, Path: path,
					Summary: summary(cmp.Or(own.Summary, own.Description)), Tags: append([]string{}, own.Tags...), own: own,
				})
			}
		}
	}
	if d.Operations == nil {
		return nil, cmp.Or(d.checkReferences(), errors.New("it has no operation under paths; give the description of an API that takes requests"))
	}
	return d, d.checkReferences()
}

func (d *Description) checkReferences() error {
	if d.references.broken == "" {
		return nil
	}
	return fmt.Errorf("the reference %s leads nowhere in the description; bundle the files that it refers to into one", safetext.Quote(d.references.broken))
}

// Identifier spells a name in lower case, with _ between its words. It is "" if there are none.
func Identifier(text string) string {
	text = nonWord().ReplaceAllString(strings.ToLower(wordStart().ReplaceAllString(text, "${1}_$2")), "_")
	return strings.Trim(text[:min(len(text), maxNameBytes)], "_")
}

// names gives out each name once.
type names map[string]int

func (n names) add(name string) string {
	for n[name]++; n[name] > 1; n[name]++ {
		name = fmt.Sprint(name, "_", n[name])
	}
	return name
}

// summary returns the start of a text, on one line.
func summary(text string) string {
	first, _, _ := strings.Cut(strings.TrimSpace(text), "\n")
	return safetext.Short(strings.TrimSuffix(strings.TrimSpace(first), "."))
}

// Choose returns the operations that have one of the tags, or that one of the patterns matches by name, by
// operationId, or as "METHOD /path". With neither, it returns all.
func (d *Description) Choose(patterns, tags []string) ([]Operation, error) {
	chosen := map[string]bool{}
	for i, wanted := range slices.Concat(patterns, tags) {
		found := false
		for _, op := range d.Operations {
			matches := slices.ContainsFunc(op.Tags, func(tag string) bool { return strings.EqualFold(tag, wanted) })
			if i < len(patterns) {
				matches, _ = path.Match(wanted, op.Name) // a malformed pattern matches nothing
				matches = matches || wanted == op.own.OperationID || strings.EqualFold(wanted, op.Method+" "+op.Path)
			}
			found, chosen[op.Name] = found || matches, chosen[op.Name] || matches
		}
		if !found {
			return nil, fmt.Errorf("no operation matches %s; --list shows them, with their tags", safetext.Quote(wanted))
		}
	}
	return slices.DeleteFunc(slices.Clone(d.Operations), func(op Operation) bool { return len(patterns)+len(tags) > 0 && !chosen[op.Name] }), nil
}
