package custody

import "github.com/egress-pep/egress-pep/mission"

// HasLeaf reports whether the CA keeps a certificate for the host, so that Leaf is cheap.
func (ca *CA) HasLeaf(host mission.Host) bool {
	ca.mu.Lock()
	defer ca.mu.Unlock()
	return ca.leaves[host] != nil
}
