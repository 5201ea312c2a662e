package suggest

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
)

const advice = `#
# Copy what you approve of into the Mission file. Each grant covers one method and one URL, and a write
# one call. None has a credential, and each has the default legs. Where the gateway did not see a request
# whole there is a ` + fillIn + `, and the file does not load until you have replaced it.
`

// WriteYAML writes the draft for a person. The agent's text is in it only as an
// exact URL in quotes, or escaped within one line of a comment.
func (d *Draft) WriteYAML(w io.Writer) {
	fmt.Fprintf(w, "# A draft of grants for what the Mission %s refused. REVIEW IT.\n# %s\n%s",
		safetext.Short(d.Mission), strings.Replace(d.Warning, ". ", ".\n# ", 1), advice)
	if len(d.Grants) == 0 {
		fmt.Fprintln(w, "grants: [] # The log lists no refusal that a grant would lift.")
	} else {
		fmt.Fprintln(w, "grants:")
	}
	for _, grant := range d.Grants {
		grant.writeYAML(w)
	}
	if len(d.OfProfiles) > 0 {
		fmt.Fprintln(w, "\n# A profile has these. List the operation under its entry's allow, lock the package, or run the command.")
	}
	for _, wanted := range d.OfProfiles {
		fmt.Fprintf(w, "#   %s\n#     %s\n", wanted.Summary, wanted.Command)
	}
	writeRefusals(w, "The Mission refused these on purpose, by a rule or a quota that it was given. Nothing is drafted for them.", d.OnPurpose)
	writeRefusals(w, "These were refused for other reasons, which a new grant would not change.", d.Other)
	if d.LeftOut > 0 {
		fmt.Fprintf(w, "\n# Left out, as there were too many: %s. See: egress-pep audit show --mission %s\n",
			safetext.Count(d.LeftOut, "refusal"), safetext.Short(d.Mission))
	}
}

func (g *Grant) writeYAML(w io.Writer) {
	fmt.Fprintf(w, "\n  # Refused %s: %s\n", safetext.Count(g.Count, "time"), g.Refused.quoted())
	for _, note := range g.Notes {
		fmt.Fprintf(w, "  # %s\n", note)
	}
	fmt.Fprintf(w, "  - url: %s\n", strconv.QuoteToASCII(g.URL))
	if len(g.Methods) > 0 {
		fmt.Fprintf(w, "    methods: [%s]\n", strings.Join(g.Methods, ", "))
	}
	fmt.Fprintf(w, "    params: %s\n", g.Params)
	if len(g.Headers) > 0 {
		names, _ := json.Marshal(g.Headers) // strings always encode
		fmt.Fprintf(w, "    headers: %s\n", names)
	}
	if g.MaxCalls > 0 {
		fmt.Fprintf(w, "    max_calls: %d\n", g.MaxCalls)
	}
}

func writeRefusals(w io.Writer, heading string, refusals []*Refusal) {
	if len(refusals) > 0 {
		fmt.Fprintf(w, "\n# %s\n", heading)
	}
	for _, r := range refusals {
		fmt.Fprintf(w, "#   %s, %s: %s\n", safetext.Short(string(r.Reason)), safetext.Count(r.Count, "time"), r.quoted())
		if r.Grant != "" {
			fmt.Fprintf(w, "#     grant: %s\n", safetext.Quote(r.Grant))
		}
		if r.Detail != "" {
			// A detail's untrusted parts are already quoted, but the log may have been edited.
			fmt.Fprintf(w, "#     %s\n", safetext.OneLine(r.Detail))
		}
		if len(r.ParameterNames) > 0 {
			fmt.Fprintf(w, "#     parameters: %s\n", strings.Join(r.ParameterNames, ", "))
		}
	}
}

// quoted is not safetext.Quote, which would cut a long URL short.
func (a Attempt) quoted() string {
	return `"` + strings.ReplaceAll(safetext.Line(a.Method+" "+a.Destination), `"`, `\"`) + `"`
}
