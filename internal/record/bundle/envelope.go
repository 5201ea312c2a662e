package bundle

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/golang-jwt/jwt/v5"

	"github.com/egress-pep/egress-pep/audit"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/record/evidence"
)

const (
	envelopeMember = "evidence_envelope"
	envelopeFormat = "jws-compact"

	draftType = "application/mission-runtime-evidence+jws"
	// ownType is for the lines to which the drafts give no media type.
	ownType        = "application/egress-pep-evidence+jws"
	ownContentType = "application/egress-pep-record+json"
)

var draftContentTypes = map[string]string{
	evidence.TypeDecision:  "application/mission-decision-evidence+json",
	evidence.TypeExecution: "application/mission-execution-evidence+json",
	evidence.TypeRefusal:   "application/mission-refusal-record+json",
}

var (
	// Strict, so that a signature has one spelling.
	base64URL = base64.RawURLEncoding.Strict()
	es256     = jwt.SigningMethodES256

	errNotObject = errors.New("the line is not one JSON object with distinct member names: it was edited, added or cut")
	errUnsigned  = errors.New("the line has no well-formed evidence_envelope: it was added or edited")
	errEdited    = errors.New("the record differs from what its envelope signed: it was edited")
)

type envelope struct {
	Format string `json:"format"`
	Value  string `json:"value"`
}

// header is a JWS's protected header. A line's place is here, not in the payload,
// so that the payload is the log's record and nothing else.
type header struct {
	Algorithm   string `json:"alg"`
	KeyID       string `json:"kid"`
	Type        string `json:"typ"`
	ContentType string `json:"cty"`
	Bundle      string `json:"bundle"`
	Line        int64  `json:"line"`
}

func mediaTypes(eventType string) (typ, cty string) {
	if cty, inDrafts := draftContentTypes[eventType]; inDrafts {
		return draftType, cty
	}
	return ownType, ownContentType
}

// seal returns a record with its envelope, as a line that a terminal can show.
func seal(key audit.SigningKey, bundleID string, number int64, eventType string, record []byte) ([]byte, error) {
	payload := jsontext.Value(record).Clone()
	if err := payload.Canonicalize(); err != nil {
		return nil, err
	}
	h := header{Algorithm: es256.Alg(), KeyID: key.ID, Bundle: bundleID, Line: number}
	h.Type, h.ContentType = mediaTypes(eventType)
	protected, err := json.Marshal(h)
	if err != nil {
		return nil, err
	}
	input := base64URL.EncodeToString(protected) + "." + base64URL.EncodeToString(payload)
	signature, err := es256.Sign(input, key.Private)
	if err != nil {
		return nil, err
	}
	line := safetext.JSON(payload[:len(payload)-1])
	return fmt.Appendf(line, `,"%s":{"format":"%s","value":"%s.%s"}}`+"\n", envelopeMember, envelopeFormat, input, base64URL.EncodeToString(signature)), nil
}

// split takes a line apart into its JWS and the canonical form of all the rest.
func split(line []byte) (compact string, canonical []byte, err error) {
	var members map[string]jsontext.Value
	if json.Unmarshal(line, &members) != nil {
		return "", nil, errNotObject
	}
	var e envelope
	// Nothing signs the envelope's own members, so it may have no others.
	if json.Unmarshal(members[envelopeMember], &e, json.RejectUnknownMembers(true)) != nil || e.Format != envelopeFormat {
		return "", nil, errUnsigned
	}
	delete(members, envelopeMember)
	rest, err := json.Marshal(members)
	if err != nil || (*jsontext.Value)(&rest).Canonicalize() != nil {
		return "", nil, errNotObject
	}
	return e.Value, rest, nil
}

// signed is the content of a JWS whose signature is good.
type signed struct {
	header
	payload []byte
}

// openJWS takes its key from keys alone, whatever the header offers.
func openJWS(compact string, keys Keys) (signed, error) {
	parts := strings.SplitN(compact, ".", 3)
	if len(parts) != 3 {
		return signed{}, errUnsigned
	}
	protected, headerErr := base64URL.DecodeString(parts[0])
	payload, payloadErr := base64URL.DecodeString(parts[1])
	signature, signatureErr := base64URL.DecodeString(parts[2])
	s := signed{payload: payload}
	if errors.Join(headerErr, payloadErr, signatureErr) != nil || json.Unmarshal(protected, &s.header) != nil || s.Algorithm != es256.Alg() {
		return signed{}, errUnsigned
	}
	if err := keys.verify(s.KeyID, parts[0]+"."+parts[1], signature); err != nil {
		return signed{}, err
	}
	return s, nil
}

// open checks one line by itself. With errEdited it still returns what was signed.
func open(line []byte, keys Keys) (signed, error) {
	compact, canonical, err := split(line)
	if err != nil {
		return signed{}, err
	}
	s, err := openJWS(compact, keys)
	if err == nil && !bytes.Equal(s.payload, canonical) {
		err = errEdited
	}
	return s, err
}
