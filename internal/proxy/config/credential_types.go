package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/custody"
	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
	"github.com/egress-pep/egress-pep/mission"
)

// credentialDraft is a credential while it is read, with the keys that custody
// gets in another form.
type credentialDraft struct {
	custody.Credential
	config       reader
	clientAuth   string
	apiURL       string
	installation int64
}

type keyGroup func(*credentialDraft) yamlfile.Fields

// credentialTypes gives each type its own keys, so that another type's are refused.
var credentialTypes = map[custody.Type]struct {
	keys   []keyGroup
	finish func(*credentialDraft) error
}{
	custody.Bearer:    {[]keyGroup{headerKeys, urlKeys}, needsSecret},
	custody.Basic:     {[]keyGroup{headerKeys, basicKeys}, finishBasic},
	custody.OAuth2:    {[]keyGroup{headerKeys, urlKeys, oauthKeys, tokenTypeKeys}, finishOAuth},
	custody.DPoP:      {[]keyGroup{oauthKeys}, finishOAuth},
	custody.MTLS:      {[]keyGroup{headerKeys, oauthKeys, tokenTypeKeys, certificateKeys}, finishMTLS},
	custody.GitHubApp: {[]keyGroup{gitHubKeys}, finishGitHub},
	custody.AWSSigV4:  {[]keyGroup{awsKeys}, finishAWS},
}

func needsSecret(d *credentialDraft) error {
	if !d.Source.IsSet() {
		return errOneSource
	}
	return nil
}

func headerKeys(d *credentialDraft) yamlfile.Fields {
	return yamlfile.Fields{
		"header": yamlfile.Into(&d.Header, yamlfile.Parsed(parseHeaderName)),
		"format": yamlfile.Into(&d.Format, yamlfile.Parsed(parseFormat)),
	}
}

func urlKeys(d *credentialDraft) yamlfile.Fields {
	return yamlfile.Fields{
		"query": yamlfile.Into(&d.Query, yamlfile.Parsed(parseQueryName)),
		"path":  yamlfile.ListInto(&d.Paths, yamlfile.Parsed(parsePathTemplate)),
	}
}

func basicKeys(d *credentialDraft) yamlfile.Fields {
	return yamlfile.Fields{"username": yamlfile.Into(&d.Username, yamlfile.Node.Text)}
}

func finishBasic(d *credentialDraft) error {
	if strings.Contains(d.Username, ":") {
		return errors.New("the username has a colon; keep the password in env, file or command")
	}
	return needsSecret(d)
}

func oauthKeys(d *credentialDraft) yamlfile.Fields {
	return yamlfile.Fields{
		"token_url":     yamlfile.Into(&d.TokenURL, yamlfile.Node.Text),
		"client_id":     yamlfile.Into(&d.ClientID, yamlfile.Node.Text),
		"client_auth":   yamlfile.Into(&d.clientAuth, yamlfile.OneOf("basic", "post")),
		"scopes":        yamlfile.ListInto(&d.Scopes, yamlfile.Node.Text),
		"token_params":  yamlfile.Into(&d.TokenParams, readTextMap),
		"refresh_token": yamlfile.Into(&d.RefreshToken, d.config.readSource),
	}
}

func tokenTypeKeys(d *credentialDraft) yamlfile.Fields {
	return yamlfile.Fields{"token_type": yamlfile.Into(&d.TokenType, yamlfile.Node.Text)}
}

func readTextMap(n yamlfile.Node) (map[string]string, error) {
	entries, err := n.Entries()
	texts := map[string]string{}
	for i := 0; err == nil && i < len(entries); i++ {
		texts[entries[i].Name], err = entries[i].Value.Text()
	}
	return texts, err
}

func finishOAuth(d *credentialDraft) error {
	d.SecretInBody = d.clientAuth == "post"
	for name := range d.TokenParams {
		if slices.Contains([]string{"grant_type", "scope", "client_id", "client_secret", "refresh_token"}, name) {
			return fmt.Errorf("token_params cannot set %s; use the credential's own key for it", name)
		}
	}
	switch {
	case d.TokenURL == "" || d.ClientID == "":
		return errors.New("it needs token_url and client_id; add both")
	case d.clientAuth != "" && !d.Source.IsSet():
		return errors.New("client_auth says how a client secret is sent, and there is none; remove it, or set env, file or command")
	case d.Type != custody.MTLS && !d.Source.IsSet() && !d.RefreshToken.IsSet():
		return errors.New("it has nothing to ask for a token with; set env, file or command for the client secret, or set refresh_token")
	}
	return d.checkTokenURL("token_url")
}

func (d *credentialDraft) checkTokenURL(key string) error {
	endpoint, err := mission.ParseURL(d.TokenURL)
	if err != nil {
		return fmt.Errorf("%s is not a plain URL; write it as https://host/path, without a user name or a fragment", key)
	}
	if endpoint.Scheme != "https" && (!d.AllowHTTP || d.Type == custody.MTLS) {
		return fmt.Errorf("%s would get secrets unencrypted; use https", key)
	}
	return nil
}

func certificateKeys(d *credentialDraft) yamlfile.Fields {
	return yamlfile.Fields{
		"cert_file": yamlfile.Into(&d.CertFile, yamlfile.Parsed(d.config.parsePath)),
		"key_file":  yamlfile.Into(&d.KeyFile, yamlfile.Parsed(d.config.parsePath)),
	}
}

func finishMTLS(d *credentialDraft) error {
	switch {
	case d.CertFile == "" || d.KeyFile == "":
		return errors.New("it needs cert_file and key_file; add both")
	case d.AllowHTTP:
		return errors.New("a client certificate needs TLS; remove allow_http")
	case d.TokenURL+d.ClientID+d.clientAuth+d.TokenType != "" || d.Scopes != nil || d.TokenParams != nil || d.RefreshToken.IsSet():
		return finishOAuth(d)
	case d.Header+d.Format != "":
		return needsSecret(d)
	}
	return nil
}

func gitHubKeys(d *credentialDraft) yamlfile.Fields {
	return yamlfile.Fields{
		"app_id":          yamlfile.Into(&d.ClientID, yamlfile.Node.Text),
		"installation_id": yamlfile.Into(&d.installation, yamlfile.Node.Count),
		"api_url":         yamlfile.Into(&d.apiURL, yamlfile.Node.Text),
		"repositories":    yamlfile.ListInto(&d.Repositories, yamlfile.Node.Text),
		"permissions":     yamlfile.Into(&d.Permissions, readTextMap),
	}
}

func finishGitHub(d *credentialDraft) error {
	switch {
	case d.ClientID == "" || d.installation == 0:
		return errors.New("it needs app_id and installation_id; add both")
	case (d.Repositories != nil && len(d.Repositories) == 0) || (d.Permissions != nil && len(d.Permissions) == 0):
		return errors.New("GitHub reads empty repositories or permissions as all of them; list some, or remove the key")
	case strings.Contains(strings.Join(d.Repositories, ""), "/"):
		return errors.New("repositories are named without their owner; write widgets, not acme/widgets")
	}
	d.TokenURL = fmt.Sprintf("%s/app/installations/%d/access_tokens", strings.TrimSuffix(cmp.Or(d.apiURL, "https://api.github.com"), "/"), d.installation)
	return cmp.Or(needsSecret(d), d.checkTokenURL("api_url"))
}

func awsKeys(d *credentialDraft) yamlfile.Fields {
	return yamlfile.Fields{
		"region":        yamlfile.Into(&d.Region, yamlfile.Node.Text),
		"service":       yamlfile.Into(&d.Service, yamlfile.Node.Text),
		"access_key_id": yamlfile.Into(&d.AccessKeyID, d.config.readSource),
		"session_token": yamlfile.Into(&d.SessionToken, d.config.readSource),
	}
}

func finishAWS(d *credentialDraft) error {
	d.Region, d.Service = strings.ToLower(d.Region), strings.ToLower(d.Service)
	switch {
	case d.Region == "" || d.Service == "":
		return errors.New("it needs region and service; add both, such as us-east-1 and s3")
	case d.SessionToken.IsSet() && !d.AccessKeyID.IsSet():
		return errors.New("session_token goes with access_key_id; add that")
	}
	return needsSecret(d)
}
