package login

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/internal/inspect/params"
	"github.com/egress-pep/egress-pep/mission"
)

// maxRefreshBytes bounds a refresh request, and its answer.
const maxRefreshBytes = 64 << 10

func (p *Pins) refusal() error {
	detail := "the token is not the login that the agent was started with; log in outside the sandbox, and start it again"
	if p == nil {
		detail = "the grant is for an agent's own login, which only `egress-pep agent --login own` provides"
	}
	return mission.Refuse(mission.CredentialInvalid, "%s", detail).At("login")
}

// Authorization returns the header to send for a request's own, if that is one pinned bearer token.
func (p *Pins) Authorization(offered []string) (string, error) {
	if len(offered) != 1 {
		return "", p.refusal()
	}
	scheme, token, _ := strings.Cut(offered[0], " ")
	if !strings.EqualFold(scheme, "Bearer") || !p.Has(token) {
		return "", p.refusal()
	}
	return "Bearer " + token, nil
}

// CheckRefresh requires an OAuth request to have one refresh_token, which is pinned.
func (p *Pins) CheckRefresh(query string, header map[string][]string, body *io.SectionReader) error {
	content, err := io.ReadAll(io.LimitReader(body, maxRefreshBytes))
	if err != nil {
		return err
	}
	all, err := params.Parse(query, header, content)
	tokens := slices.DeleteFunc(all, func(param mission.Param) bool { return param.Name != "refresh_token" })
	if err != nil || body.Size() > maxRefreshBytes || len(tokens) != 1 || !p.Has(tokens[0].Value.Text) {
		return p.refusal()
	}
	return nil
}

// Follow pins the tokens in the provider's answer to a refresh, before the agent can have them.
func (p *Pins) Follow(response *http.Response) error {
	content, err := io.ReadAll(io.LimitReader(response.Body, maxRefreshBytes+1))
	if err != nil || len(content) > maxRefreshBytes {
		return mission.Refuse(mission.ChannelFailure, "the answer to the login's refresh broke off, or is larger than 64 KiB")
	}
	response.Body = io.NopCloser(bytes.NewReader(content))
	var tokens struct {
		Access  string `json:"access_token"`
		Refresh string `json:"refresh_token"`
		ID      string `json:"id_token"`
	}
	if response.StatusCode == http.StatusOK && json.Unmarshal(content, &tokens) == nil {
		p.Add(tokens.Access)
		p.Add(tokens.Refresh)
		p.Add(tokens.ID)
	}
	return nil
}

// CheckAbsent refuses a request that has a pinned token in a header or in its query. That
// stops a misconfigured client. It cannot stop an agent that encodes the token first.
func (p *Pins) CheckAbsent(query string, header http.Header) error {
	if p == nil {
		return nil
	}
	decoded, _ := url.QueryUnescape(query) // the query is also searched as it is
	texts := []string{query, decoded}
	for _, values := range header {
		texts = append(texts, values...)
	}
	for _, text := range texts {
		for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return strings.ContainsRune(" \t,;&=:\"", r) }) {
			if p.Has(word) {
				return mission.Refuse(mission.CredentialInvalid, "the agent's own login goes to its provider alone").At("login")
			}
		}
	}
	return nil
}
