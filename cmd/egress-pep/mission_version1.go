package main

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/mission"
)

// printVersion1 says what a version 1 file leaves open.
func printVersion1(w io.Writer, spec *mission.Spec) {
	if spec.Version == 2 {
		return
	}
	var open []string
	add := func(text string, applies func(*mission.Grant) bool) {
		if slices.ContainsFunc(spec.Grants, applies) {
			open = append(open, text)
		}
	}
	writes := func(g *mission.Grant) bool {
		return g.URL.Scheme != mission.SchemeTCP && slices.ContainsFunc(g.Methods, func(method string) bool { return !mission.IsReadMethod(method) })
	}
	add("a parameter whose rule has no \"in\" may be in the query, where a server that reads the body does not see it",
		func(g *mission.Grant) bool { return writes(g) && g.Params.Ruled() })
	add("a write whose grant has no \"headers\" may have any header", func(g *mission.Grant) bool { return writes(g) && g.Headers == nil })
	add("egress_bytes does not count the first 1 KiB of each request's path and headers",
		func(g *mission.Grant) bool { return g.URL.Scheme != mission.SchemeTCP })
	if spec.Files == nil {
		open = append(open, "under run, the command shares your files, and can plant code that you or git later run outside")
	}
	if open != nil {
		fmt.Fprintf(w, "\nThe file is version 1, which leaves this open. Add \"version: 2\" to close it.\n  %s\n", strings.Join(open, "\n  "))
	}
}
