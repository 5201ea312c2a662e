package test

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

func TestGitHubApp(t *testing.T) {
	const installationToken = "ghs_installation0token0123456789"
	w := newWorld(t)
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	must(t, err)
	w.write("app.pem", string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})))
	w.upstream.routes.HandleFunc("POST /api/v3/app/installations/42/access_tokens", func(w http.ResponseWriter, r *http.Request) {
		var claims jwt.Claims
		assertion, err := jwt.ParseSigned(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "), []jose.SignatureAlgorithm{jose.RS256})
		if err != nil || assertion.Claims(key.Public(), &claims) != nil || claims.Validate(jwt.Expected{Issuer: "1234"}) != nil ||
			time.Until(claims.Expiry.Time()) > 10*time.Minute {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		w.WriteHeader(http.StatusCreated)
		fmt.Fprintf(w, `{"token":%q,"expires_at":%q}`, installationToken, time.Now().Add(time.Hour).Format(time.RFC3339))
	})
	w.configure("credentials", `
  github: {type: github_app, hosts: git.test, app_id: 1234, installation_id: 42, file: app.pem,
    api_url: "https://git.test/api/v3", repositories: widgets, permissions: {contents: read}}`)
	_, _, a := w.served(accepted + "grants: {url: 'https://git.test', credential: github}")

	passes(t, a.get("https://git.test/api/v3/repos/acme/widgets", "Authorization: token theirs"))
	equal(t, "to the API", w.upstream.last().header.Get("Authorization"), "Bearer "+installationToken)
	passes(t, a.get("https://git.test/acme/widgets.git/info/refs?service=git-upload-pack"))
	user, password, _ := (&http.Request{Header: w.upstream.last().header}).BasicAuth()
	equal(t, "to git", user+":"+password, "x-access-token:"+installationToken)
	equal(t, "the token request", w.upstream.all()[0].body, `{"repositories":["widgets"],"permissions":{"contents":"read"}}`)
	w.upstream.expect(3)
}

var awsAuthorization = regexp.MustCompile(`^AWS4-HMAC-SHA256 Credential=AKID/(\S+), SignedHeaders=(\S+), Signature=(\S+)$`)

// checkAWSSignature follows AWS's description, without the SDK, for requests whose
// path needs no escaping.
func checkAWSSignature(secretKey string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		parts := awsAuthorization.FindStringSubmatch(r.Header.Get("Authorization"))
		body, _ := io.ReadAll(r.Body) // it is in memory
		payload := fmt.Sprintf("%x", sha256.Sum256(body))
		if stated := r.Header.Get("X-Amz-Content-Sha256"); strings.HasPrefix(stated, "STREAMING-UNSIGNED") {
			payload = stated
		}
		if parts == nil || !strings.Contains(parts[2], "host") {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		r.Header.Set("Host", r.Host)
		canonical := r.Method + "\n" + r.URL.Path + "\n" + strings.ReplaceAll(r.URL.Query().Encode(), "+", "%20") + "\n"
		for name := range strings.SplitSeq(parts[2], ";") {
			canonical += name + ":" + r.Header.Get(name) + "\n"
		}
		canonical += "\n" + parts[2] + "\n" + payload
		toSign := fmt.Sprintf("AWS4-HMAC-SHA256\n%s\n%s\n%x", r.Header.Get("X-Amz-Date"), parts[1], sha256.Sum256([]byte(canonical)))
		key := []byte("AWS4" + secretKey)
		for _, step := range append(strings.Split(parts[1], "/"), toSign) {
			mac := hmac.New(sha256.New, key)
			mac.Write([]byte(step))
			key = mac.Sum(nil)
		}
		if fmt.Sprintf("%x", key) != parts[3] {
			w.WriteHeader(http.StatusForbidden)
		}
		fmt.Fprint(w, parts[1][8:], " ", r.Header.Get("X-Amz-Security-Token"))
	}
}

func TestAWSSignatures(t *testing.T) {
	w := newWorld(t)
	w.upstream.routes.HandleFunc("/", checkAWSSignature(chatSecret))
	w.env = append(w.env, "KEY_ID=AKID")
	w.write("process.json", `{"Version": 1, "AccessKeyId": "AKID",`+"\n"+`"SecretAccessKey": "`+chatSecret+`", "SessionToken": "session-token"}`)
	w.configure("credentials", `
  s3: {type: aws_sigv4, hosts: api.test, region: eu-west-1, service: s3, access_key_id: {env: KEY_ID}, env: CHAT_TOKEN}
  sqs: {type: aws_sigv4, hosts: other.test, region: eu-west-1, service: sqs, command: cat process.json}`)
	_, _, a := w.served(accepted + `
grants:
  - {url: "https://api.test", methods: [GET, POST], params: any, legs: [], credential: s3}
  - {url: "https://other.test", methods: POST, params: any, legs: [], credential: sqs}`)
	theirs := []string{"Authorization: AWS4-HMAC-SHA256 theirs", "X-Amz-Date: theirs", "X-Amz-Security-Token: theirs", "Idempotency-Key: 1"}

	equal(t, "scope", passes(t, a.post("https://api.test:443/bucket/key?z=1&a=b%20c&X-Amz-Signature=theirs", "data", theirs...)).body, "/eu-west-1/s3/aws4_request ")
	equal(t, "the query is as it was judged", w.upstream.last().uri, "/bucket/key?z=1&a=b%20c")
	passes(t, a.post("https://api.test/bucket/key", "0\r\n\r\n", "X-Amz-Content-Sha256: STREAMING-UNSIGNED-PAYLOAD-TRAILER", "Content-Encoding: aws-chunked"))
	equal(t, "scope and echoed token", passes(t, a.post("https://other.test/", "Action=SendMessage", theirs...)).body, "/eu-west-1/sqs/aws4_request *************")
	if seen := fmt.Sprint(w.upstream.all()); strings.Contains(seen, "theirs") || strings.Contains(seen, chatSecret) {
		t.Errorf("the upstream received %s", seen)
	}
	refused(t, a.post("https://api.test/bucket/key", "x", "X-Amz-Content-Sha256: STREAMING-AWS4-HMAC-SHA256-PAYLOAD"), http.StatusBadRequest, "policy_denied")
	w.upstream.expect(3)
}
