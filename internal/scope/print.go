package scope

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/egress-pep/egress-pep/internal/visible"
)

// Print writes the statement for a person, with tabs between columns.
func (s Statement) Print(w io.Writer) {
	fmt.Fprintf(w, "Enforcement scope, for %s\n\nCHANNEL\tUNDER RUN\tUNDER SERVE\tNOTE\n", cmp.Or(s.Config, "the default config"))
	words := func(status Status) string { return strings.ReplaceAll(string(status), "_", " ") }
	for _, c := range s.Channels {
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\n", c.Name, words(c.Run), words(c.Serve), c.Note)
	}
	fmt.Fprintln(w, "\nserve mediates only what reaches it. Leaving a sandbox no other route is your part.")

	if fmt.Fprintln(w); len(s.Credentials) == 0 {
		fmt.Fprintln(w, "No credential is in custody.")
	}
	for _, c := range s.Credentials {
		fmt.Fprintf(w, "Credential %s (%s), for %s: %s\n  %s\n", visible.Quote(c.Name), c.Type, strings.Join(c.Hosts, ", "), c.class(), c.Note)
		if c.Thumbprint != "" {
			fmt.Fprintf(w, "  thumbprint %s\n", c.Thumbprint)
		}
		if c.AllowHTTP {
			fmt.Fprintln(w, "  it may be sent without TLS")
		}
	}

	r := s.Revocation
	fmt.Fprintf(w, "\nRevocation takes effect within %g s at worst (a lease of %g s; %s running).\n  %s\n\n",
		r.WorstCaseSeconds, r.LeaseSeconds, visible.Count(int64(r.Gateways), "gateway"), strings.ReplaceAll(r.Note, ". ", ".\n  "))
	fmt.Fprintf(w, "Admission's checks are set to %s.\n", s.Enforcement)
	fmt.Fprintf(w, "Private addresses that exact hosts may have: %s.\n", cmp.Or(strings.Join(s.PrivateRanges, ", "), "none"))
	fmt.Fprintln(w, strings.Join(s.Posture, "\n"))
}

func (c Credential) class() string {
	switch {
	case c.SenderConstrained:
		return "sender-constrained"
	case c.Binding == "signature":
		return "signed requests"
	}
	return "plain bearer"
}
