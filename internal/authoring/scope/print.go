package scope

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
)

// Print writes the statement for a person, with tabs between columns.
func (s Statement) Print(w io.Writer) {
	fmt.Fprintf(w, "Enforcement scope, for %s\n\nCHANNEL\tUNDER RUN\tUNDER SERVE\tNOTE\n", cmp.Or(s.Config, "the default config"))
	words := func(status Status) string { return strings.ReplaceAll(string(status), "_", " ") }
	for _, c := range s.Channels {
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\n", c.Name, words(c.Run), words(c.Serve), c.Note)
	}
	fmt.Fprintln(w, "\nserve mediates only what reaches it. Leaving a sandbox no other route is your part.")
	for _, p := range s.Platforms {
		fmt.Fprintf(w, "\nWhat bypasses it on %s (%s):\n  - %s\n  The guide was %s.\n", p.Name, p.Guide, strings.Join(p.Bypasses, "\n  - "), p.Tested)
	}

	if fmt.Fprintln(w); len(s.Credentials) == 0 {
		fmt.Fprintln(w, "No credential is in custody.")
	}
	for _, c := range s.Credentials {
		fmt.Fprintf(w, "Credential %s (%s), for %s: %s\n  %s\n", safetext.Quote(c.Name), c.Type, strings.Join(c.Hosts, ", "), c.class(), c.Note)
		if c.Thumbprint != "" {
			fmt.Fprintf(w, "  thumbprint %s\n", c.Thumbprint)
		}
		if c.AllowHTTP {
			fmt.Fprintln(w, "  it may be sent without TLS")
		}
	}

	r := s.Revocation
	fmt.Fprintf(w, "\nRevocation takes effect within %g s at worst (a lease of %g s; %s running).\n  %s\n\n",
		r.WorstCaseSeconds, r.LeaseSeconds, safetext.Count(int64(r.Gateways), "gateway"), indented(r.Note))
	s.printNetwork(w)
	s.printServices(w)
	fmt.Fprintf(w, "Admission's checks are set to %s.\n", s.Enforcement)
	fmt.Fprintln(w, strings.Join(s.Posture, "\n"))
}

// indented puts each sentence on a line of its own.
func indented(note string) string { return strings.ReplaceAll(note, ". ", ".\n  ") }

func (s Statement) printNetwork(w io.Writer) {
	switch {
	case s.AllowFrom == nil:
		fmt.Fprintln(w, "Agents may connect from any address: listen.allow_from is not set.")
	case len(s.AllowFrom) == 0:
		fmt.Fprintln(w, "Agents may connect to serve from no address: listen.allow_from is empty.")
	default:
		fmt.Fprintf(w, "Agents may connect to serve only from %s.\n", strings.Join(s.AllowFrom, ", "))
	}
	fmt.Fprintf(w, "Private addresses that exact hosts may have: %s.\n", cmp.Or(strings.Join(s.PrivateRanges, ", "), "none"))
	if p := s.UpstreamProxy; p == nil {
		fmt.Fprintln(w, "No upstream proxy is used.")
	} else {
		fmt.Fprintf(w, "Hosts are reached through the proxy %s; listed as direct: %s.\n  %s\n", p.URL, cmp.Or(strings.Join(p.Direct, ", "), "none"), indented(p.Note))
	}
}

func (s Statement) printServices(w io.Writer) {
	listener := "off"
	if s.Admin.TLS && s.Admin.Listen != "" {
		listener = "on " + s.Admin.Listen + ", with TLS"
	} else if s.Admin.Listen != "" {
		listener = "on " + s.Admin.Listen + ", without TLS"
	}
	fmt.Fprintf(w, "The admin listener is %s.\n  %s\n", listener, indented(s.Admin.Note))
	fmt.Fprintf(w, "The store is %s, at %s.\n  %s\n", s.Store.Kind, safetext.Line(s.Store.Location), indented(s.Store.Note))
	if p := s.DecisionPoint; p == nil {
		fmt.Fprint(w, "No outside decision point is asked.\n\n")
	} else {
		fmt.Fprintf(w, "Each request also needs the permit of %s, within %g s.\n  %s\n\n", p.URL, p.TimeoutSeconds, indented(p.Note))
	}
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
