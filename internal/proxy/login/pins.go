// Package login lets an agent use its own login with a provider, and no other login. A
// stranger's token would make the provider's account a place to leave stolen data.
package login

import (
	"crypto/sha256"
	"slices"
	"sync"
)

// maxPins covers years of refreshes. Past it, the oldest token is forgotten.
const maxPins = 4096

// Pins knows the tokens of one login by their digests, and stores no token. A nil Pins
// knows no token. It is safe for concurrent use.
type Pins struct {
	mu      sync.RWMutex
	digests [][sha256.Size]byte
}

// Add pins a token that comes from the user, or from the provider.
func (p *Pins) Add(token string) {
	if token == "" || p.Has(token) {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.digests = append(p.digests[max(0, len(p.digests)+1-maxPins):], sha256.Sum256([]byte(token)))
}

// Has reports a pinned token.
func (p *Pins) Has(token string) bool {
	if p == nil {
		return false
	}
	p.mu.RLock()
	defer p.mu.RUnlock()
	return slices.Contains(p.digests, sha256.Sum256([]byte(token)))
}
