package admission

import (
	"fmt"
	"net/netip"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
	"github.com/egress-pep/egress-pep/mission"
)

// checkRanges refuses a URL such as https://192.0.2.0/24, which would grant one address and a path.
// The parser cannot, since a stored Mission may have one and must still open.
func checkRanges(file string, spec *mission.Spec) error {
	for _, grant := range spec.Grants {
		if isRange(grant.URL) {
			return &yamlfile.Error{
				File: file, Line: grant.Line, Key: "url",
				Problem: fmt.Sprintf("address ranges are not supported, and %s would be one address and a path", grant.URL),
				Remedy:  "grant each address on its own, or if the path is meant, percent-encode its first digit (%32 for 2)",
			}
		}
	}
	return nil
}

// isRange lets pass what is more likely a numbered path, such as 10.0.0.5/1 or 10.0.0.5:8080/24.
func isRange(url mission.Pattern) bool {
	_, rest, _ := strings.Cut(url.String(), "://")
	authority, path, _ := strings.Cut(rest, "/")
	path, _, _ = strings.Cut(path, "/")
	bits, _, _ := strings.Cut(path, ":")
	prefix, err := netip.ParsePrefix(strings.Trim(url.Host.String(), "[]") + "/" + bits)
	isNetwork := prefix == prefix.Masked() && !prefix.IsSingleIP()
	return err == nil && (isNetwork || authority == url.Host.String() && prefix.Bits() >= 8)
}
