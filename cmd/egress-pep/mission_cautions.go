package main

import (
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/decide"
	"github.com/egress-pep/egress-pep/mission"
)

// printCautions names the grants that do less than their author may expect.
func printCautions(w io.Writer, spec *mission.Spec, legs mission.Legs) {
	var waiting []string
	for _, grant := range spec.Grants {
		name := safetext.Line(grant.Name)
		if looksLikeRange(grant.URL) {
			fmt.Fprintf(w, "\nAddress ranges are not supported: %s is one address and a path. Grant each address on its own.\n", grant.URL)
		}
		reads, writes := decide.WaitsAfterTaint(grant, legs)
		if reads {
			waiting = append(waiting, name+": reads, since it names no exact host")
		}
		if writes {
			waiting = append(waiting, name+": writes, since it leaves the URL or the parameters open")
		}
	}
	if len(waiting) > 0 {
		fmt.Fprintf(w, "\nOnce the Mission is tainted, these can wait for a person:\n  %s\n", strings.Join(slices.Compact(waiting), "\n  "))
	}
}

// looksLikeRange is no ground for a refusal, since /24 is also a valid path.
func looksLikeRange(url mission.Pattern) bool {
	_, rest, _ := strings.Cut(strings.TrimSuffix(url.String(), "/**"), "://")
	_, path, _ := strings.Cut(rest, "/")
	_, err := netip.ParsePrefix(strings.Trim(url.Host.String(), "[]") + "/" + path)
	return err == nil
}
