// Package wire reads the requests that a grant's rules cannot judge alone, such as a git
// push, a GraphQL call or a search, into parameters that they can. It knows the
// formats. What a service's fields and paths mean comes from a profile.
package wire

import (
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/go-json-experiment/json"

	"github.com/egress-pep/egress-pep/internal/inspect/params"
	"github.com/egress-pep/egress-pep/mission"
)

// Format reads the requests of one grant. It does not change once it is compiled.
type Format interface {
	// Read fails with a *mission.Refusal: OutOfAuthority for another operation
	// than the grant's, and ParameterViolation for a wrong value or a body that
	// does not parse. Errors of Request.Identify and of the body's storage pass through.
	Read(r Request) (Reading, error)
}

// Request is what a Format sees of a request.
type Request struct {
	// Path and Query are escaped as they will be sent.
	Path, Query string
	Header      map[string][]string
	// Body is the whole body, which may be huge. Its offset is left alone.
	Body *io.SectionReader
	// MaxBytes is the most that may be read into memory.
	MaxBytes int64
	// Identify says what the service has answered about an id.
	Identify IdentifyFunc
}

// Reading is what a request says.
type Reading struct {
	Params []mission.Param
	// Probe is set for the empty push with which git tests its login before a large one.
	Probe bool
}

// Compile checks a grant's wire key, given as JSON in which every scalar is a string.
func Compile(config []byte) (Format, error) {
	var head struct {
		Format string `json:"format"`
	}
	if err := json.Unmarshal(config, &head); err != nil {
		return nil, errors.New("wire must be a mapping with a format")
	}
	switch head.Format {
	case "git-receive-pack":
		return receivePack{}, decodeConfig(config, &head)
	case "graphql":
		return compileGraphQL(config)
	case "rest":
		return compileREST(config)
	}
	return nil, fmt.Errorf("wire format %q is unknown: use git-receive-pack, graphql or rest", head.Format)
}

func decodeConfig[T any](config []byte, into *T) error {
	if err := json.Unmarshal(config, into, json.RejectUnknownMembers(true)); err != nil {
		return fmt.Errorf("wire has an unknown key, or a value of the wrong shape: %w", err)
	}
	return nil
}

// fromStart returns a reader with an offset of its own, since several grants read one body.
func fromStart(body *io.SectionReader) *io.SectionReader {
	if body == nil {
		return io.NewSectionReader(nil, 0, 0)
	}
	return io.NewSectionReader(body, 0, body.Size())
}

// readParams parses the query, and a body of JSON or a form.
func readParams(r Request) ([]mission.Param, error) {
	source := fromStart(r.Body)
	if limit := min(r.MaxBytes, maxCallBytes); source.Size() > limit {
		return nil, violation("the call is longer than %d bytes", limit).WithStatus(http.StatusRequestEntityTooLarge)
	}
	body, err := io.ReadAll(source)
	if err != nil {
		return nil, err
	}
	members, err := params.Parse(r.Query, r.Header, body)
	if err != nil {
		return nil, violation("%v", err)
	}
	return members, nil
}

func violation(format string, args ...any) *mission.Refusal {
	return mission.Refuse(mission.ParameterViolation, format, args...)
}

func text(value string) mission.Value {
	return mission.Value{Kind: mission.Text, Text: value, Size: len(value)}
}
