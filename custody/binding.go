package custody

import (
	"crypto"
	"encoding/base64"
)

// Binding says what a thief would need besides a credential's token.
type Binding struct {
	// Method is "dpop", "mtls", "signature" or "bearer".
	Method string
	// SenderConstrained is set when a captured request is of no use without a key
	// that only the gateway has.
	SenderConstrained bool
	// Thumbprint is that key's jkt, or that certificate's x5t#S256.
	Thumbprint string
}

// Binding describes a credential, making its DPoP key if need be. It mints nothing.
// Method and SenderConstrained are set even when it returns an error.
func (v *Vault) Binding(name string) (binding Binding, err error) {
	var kind provider
	if e := v.entries[name]; e != nil {
		kind = e.provider
	}
	switch p := kind.(type) {
	case *dpop:
		binding = Binding{Method: "dpop", SenderConstrained: true}
		key, err := p.loadKey()
		if err != nil {
			return binding, err
		}
		digest, err := key.public.Thumbprint(crypto.SHA256)
		binding.Thumbprint = base64.RawURLEncoding.EncodeToString(digest)
		return binding, err
	case *mutualTLS:
		binding = Binding{Method: "mtls", SenderConstrained: true}
		id, err := p.load()
		if err == nil {
			binding.Thumbprint = thumbprint(id.certificate.Certificate[0])
		}
		return binding, err
	case *sigV4:
		return Binding{Method: "signature"}, nil
	}
	return Binding{Method: "bearer"}, nil
}
