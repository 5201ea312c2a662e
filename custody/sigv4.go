package custody

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/smithy-go/encoding/httpbinding"

	"github.com/egress-pep/egress-pep/mission"
)

const (
	payloadHashHeader = "X-Amz-Content-Sha256"
	// unsignedChunks is how current SDKs upload to S3. The hash is not the body's.
	unsignedChunks = "STREAMING-UNSIGNED-PAYLOAD-TRAILER"
)

// sigV4 signs each request with an AWS key, which itself is never sent.
type sigV4 struct {
	*entry
	accessKeyID, sessionToken *secretSource
	now                       func() time.Time
}

func newSigV4(e *entry) *sigV4 {
	s := &sigV4{entry: e, accessKeyID: &secretSource{Source: e.AccessKeyID}, sessionToken: e.source("session token", e.SessionToken), now: time.Now}
	if !e.AccessKeyID.IsSet() {
		e.secret.multiline, e.secret.expiry = true, func(text string) time.Time {
			output, _ := parseProcessOutput(text) // prepare reports a failure
			return output.Expiration
		}
	}
	// The agent's own SDK has signed, or presigned, with a placeholder.
	e.DropHeaders = append([]string{"X-Amz-Date"}, e.DropHeaders...)
	e.DropQuery = append([]string{"X-Amz-Algorithm", "X-Amz-Date", "X-Amz-Expires", "X-Amz-SignedHeaders", "AWSAccessKeyId"}, e.DropQuery...)
	return s
}

// processOutput is what a credential_process prints.
type processOutput struct {
	AccessKeyID     string `json:"AccessKeyId"`
	SecretAccessKey string
	SessionToken    string
	Expiration      time.Time
}

func parseProcessOutput(text string) (output processOutput, err error) {
	if json.Unmarshal([]byte(text), &output) != nil || output.AccessKeyID == "" || output.SecretAccessKey == "" {
		return processOutput{}, errors.New("the secret is not the JSON of a credential_process; set access_key_id if it is the secret key alone")
	}
	return output, nil
}

func (s *sigV4) keys(ctx context.Context) (keys aws.Credentials, err error) {
	if keys.SecretAccessKey, err = s.secret.read(ctx); err != nil {
		return keys, err
	}
	if !s.AccessKeyID.IsSet() {
		output, err := parseProcessOutput(keys.SecretAccessKey)
		s.known.learn("secret key", output.SecretAccessKey)
		s.known.learn("session token", output.SessionToken)
		return aws.Credentials{AccessKeyID: output.AccessKeyID, SecretAccessKey: output.SecretAccessKey, SessionToken: output.SessionToken}, err
	}
	if keys.AccessKeyID, err = s.accessKeyID.read(ctx); err == nil && s.SessionToken.IsSet() {
		keys.SessionToken, err = s.sessionToken.read(ctx)
	}
	return keys, err
}

func (s *sigV4) prepare(ctx context.Context, _ Use) (*Injection, error) {
	keys, err := s.keys(ctx)
	if err != nil {
		return nil, err
	}
	return &Injection{apply: func(r *http.Request, body [sha256.Size]byte) error { return s.sign(r, body, keys) }}, nil
}

func (s *sigV4) sign(r *http.Request, body [sha256.Size]byte, keys aws.Credentials) error {
	isS3, payload := strings.HasPrefix(s.Service, "s3"), hex.EncodeToString(body[:])
	stated := r.Header.Get(payloadHashHeader)
	if stated == unsignedChunks {
		payload = stated
	} else if strings.HasPrefix(stated, "STREAMING-") {
		return mission.Refuse(mission.PolicyDenied, "the body's chunks are signed with the agent's own key, so turn off chunked signing in the SDK").
			WithStatus(http.StatusBadRequest)
	}
	if isS3 || stated != "" {
		r.Header.Set(payloadHashHeader, payload)
	}
	// The signer rewrites the query, and what is sent must stay what was authorized.
	signed := r.Clone(r.Context())
	if isS3 {
		signed.URL.RawPath = httpbinding.EscapePath(r.URL.Path, false)
	}
	// A new signer each time: its cache of derived keys would outlive a rotated secret.
	signer := v4.NewSigner(func(options *v4.SignerOptions) { options.DisableURIPathEscaping = isS3 })
	err := signer.SignHTTP(r.Context(), keys, signed, payload, s.Service, s.Region, s.now())
	r.Header, r.Host = signed.Header, signed.Host
	return err
}
