package custody

import (
	"net/http"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/egress-pep/egress-pep/internal/inspect/params"
	"github.com/egress-pep/egress-pep/mission"
)

// Names are compared by their letters and digits, in lower case, as lenient servers do.
var (
	credentialHeaders = []string{"cookie", "cookie2", "dpop", "token", "xtoken", "xauth", "xauthkey", "xauthemail", "xkey", "privatetoken", "jobtoken", "deploytoken"}
	// credentialSuffixes catch each vendor's own prefix, as in X-Goog-Api-Key.
	credentialSuffixes = []string{
		"authorization", "authentication", "apikey", "apitoken", "apisecret", "authtoken", "accesstoken", "accesskey",
		"securitytoken", "sessiontoken", "subscriptionkey", "applicationkey", "secretkey", "clientsecret", "vaulttoken",
	}
	credentialParams = []string{
		"token", "accesstoken", "authtoken", "oauthtoken", "privatetoken", "apikey", "apitoken", "clientsecret", "subscriptionkey",
		"authorization", "xamzcredential", "xamzsignature", "xamzsecuritytoken",
	}
)

// appendFolded normalizes a name into the caller's buffer, to save an allocation for each header.
func appendFolded(folded []byte, name string) []byte {
	for _, r := range name {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			folded = utf8.AppendRune(folded, unicode.ToLower(r))
		}
	}
	return folded
}

func foldsTo(name, folded string) bool {
	return string(appendFolded(make([]byte, 0, 64), name)) == folded
}

func containsFolded(names []string, folded string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return foldsTo(name, folded) })
}

// StripFields removes the agent's own credentials from the headers or trailers
// of a request that may be sent with one of the named credentials.
func (v *Vault) StripFields(credentials []string, fields http.Header) {
	for name := range fields {
		folded := string(appendFolded(make([]byte, 0, 64), name))
		isCredential := slices.Contains(credentialHeaders, folded) ||
			slices.ContainsFunc(credentialSuffixes, func(ending string) bool { return strings.HasSuffix(folded, ending) }) ||
			v.anyOf(credentials, func(e *entry) bool { return foldsTo(e.Header, folded) || containsFolded(e.DropHeaders, folded) })
		if isCredential {
			delete(fields, name)
		}
	}
}

// StripQuery is StripFields for a query. It keeps the names for which ruled is
// true, since the approver gave those a meaning, and leaves the rest as it is.
func (v *Vault) StripQuery(credentials []string, to mission.Host, query string, ruled func(name string) bool) string {
	if query == "" {
		return ""
	}
	isCredential := func(pair string) bool {
		name := params.PairName(pair)
		return !ruled(name) && slices.ContainsFunc(params.Readings(name), func(reading string) bool {
			folded := string(appendFolded(nil, reading))
			// Elsewhere, "key" is more often data than a credential.
			googleKey := folded == "key" && strings.HasSuffix(string(to), ".googleapis.com")
			return googleKey || slices.Contains(credentialParams, folded) ||
				v.anyOf(credentials, func(e *entry) bool { return containsFolded(e.DropQuery, folded) })
		})
	}
	return withoutPairs(query, isCredential)
}

func withoutPairs(query string, drop func(pair string) bool) string {
	// Some servers also split at a semicolon.
	return strings.Join(slices.DeleteFunc(strings.Split(query, "&"), func(pair string) bool {
		return slices.ContainsFunc(strings.Split(pair, ";"), drop)
	}), "&")
}

func (v *Vault) anyOf(credentials []string, matches func(*entry) bool) bool {
	return slices.ContainsFunc(credentials, func(name string) bool { return v.entries[name] != nil && matches(v.entries[name]) })
}
