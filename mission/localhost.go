package mission

// IsLocalhost reports the three spellings that a grant for a port of the host may have.
func (h Host) IsLocalhost() bool { return h == "localhost" || h == "127.0.0.1" || h == "::1" }

// LocalOrigins returns the origins of the grants that name localhost itself, in file order.
func (s *Spec) LocalOrigins() (origins []Origin) {
	for _, grant := range s.Grants {
		if pattern := grant.URL; pattern.Host.Exact() && pattern.Host.host.IsLocalhost() {
			origins = append(origins, Origin{pattern.Scheme, pattern.Host.host, pattern.Port})
		}
	}
	return origins
}

// Names reports whether a grant has the host itself, and not only under a wildcard.
func (s *Spec) Names(host Host) bool { return s.byHost[HostPattern{host: host}] != nil }
