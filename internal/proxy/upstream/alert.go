package upstream

import (
	"crypto/tls"
	"errors"
	"net"

	"github.com/egress-pep/egress-pep/mission"
)

// TLSConstraint marks the refusal for an upstream whose TLS terms the gateway does not meet, so
// that a retry is of no use.
const TLSConstraint = "upstream_tls"

const (
	wantsCertificate = "needs a client certificate, or did not accept ours; give the grant a credential of type mtls that it trusts"
	sharesNoTerms    = "refused the TLS handshake; it needs a client certificate (a credential of type mtls), " +
		"or has only ciphers that the gateway does not use, such as RSA key exchange"
)

// lastingAlerts has the causes by their numbers in RFC 8446, section 6.
var lastingAlerts = map[tls.AlertError]string{
	40:  sharesNoTerms,                                                // handshake_failure
	42:  wantsCertificate,                                             // bad_certificate
	48:  wantsCertificate,                                             // unknown_ca
	70:  "has neither TLS 1.2 nor TLS 1.3; turn one of them on there", // protocol_version
	71:  sharesNoTerms,                                                // insufficient_security
	116: wantsCertificate,                                             // certificate_required
}

// explainAlert returns nil unless the upstream sent one of lastingAlerts.
func explainAlert(origin mission.Origin, err error) *mission.Refusal {
	remote, ok := errors.AsType[*net.OpError](err)
	if !ok || remote.Op != "remote error" {
		return nil
	}
	for alert, cause := range lastingAlerts {
		// crypto/tls does not export the type of an alert that it received.
		if remote.Err.Error() == alert.Error() {
			return mission.Refuse(mission.ChannelFailure, "%s %s", origin, cause).At(TLSConstraint)
		}
	}
	return nil
}
