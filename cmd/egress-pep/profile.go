package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/egress-pep/egress-pep/internal/authoring/openapi"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/base/usage"
)

func profileCommand(a *app) *cobra.Command {
	var patterns, tags []string
	var name, output string
	var list bool
	command := &cobra.Command{
		Use:   "import OPENAPI_FILE",
		Short: "Draft a profile from an OpenAPI 3 description",
		Long: `Draft a profile with an operation for each one that you choose, or for all. The ids in paths become
inputs. A parameter that the description limits to a few values is bound to them, and every
other parameter of a write is marked for you to decide. Nothing is fetched, and no file is overwritten.`,
		Example: `  egress-pep profile import openapi.yaml --list
  egress-pep profile import openapi.yaml --tag tickets --operation 'GET /users/{id}' -o profiles/helpdesk.yaml`,
		Args: cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			description, err := readDescription(a, args[0])
			if err != nil {
				return usagef("%s: %w", args[0], err)
			}
			chosen, err := description.Choose(patterns, tags)
			if err != nil {
				return usage.Wrap(err)
			}
			if list {
				return a.print(chosen, func(w io.Writer) { printOperations(w, chosen) })
			}
			draft, err := description.Draft(credentialName(name, output), chosen)
			if err != nil {
				return usage.Wrap(err)
			}
			return deliverProfile(&a.output, draft, output)
		},
	}
	flags := command.Flags()
	flags.StringArrayVar(&patterns, "operation", nil, "an operation's `name`, which may have *, its operationId, or 'METHOD /path'; may be repeated")
	flags.StringArrayVar(&tags, "tag", nil, "all the operations with this `tag`; may be repeated")
	flags.BoolVar(&list, "list", false, "list the operations, and draft nothing")
	flags.StringVar(&name, "name", "", "the `name` of the credential, whose variable is NAME_API_TOKEN (default: that of --output, or service)")
	flags.StringVarP(&output, "output", "o", "-", "the `file` to create, or - to print")
	return group("profile", "Draft a profile for a service", command)
}

func readDescription(a *app, path string) (_ *openapi.Description, err error) {
	file := a.stdin
	if path != "-" {
		if file, err = os.Open(path); err != nil {
			return nil, err
		}
		defer file.Close()
	}
	content, err := io.ReadAll(io.LimitReader(file, openapi.MaxBytes+1))
	if err != nil {
		return nil, err
	}
	if len(content) > openapi.MaxBytes {
		return nil, errors.New("it is over 128 MiB; cut out the paths that you do not need")
	}
	return openapi.Parse(content)
}

// credentialName takes the first of the candidates that gives one. The description's own file name is
// not among them, since its author chose that, and could so ask for another service's secret.
func credentialName(candidates ...string) string {
	for _, path := range candidates {
		stem, _, _ := strings.Cut(filepath.Base(path), ".")
		if name := strings.TrimLeft(openapi.Identifier(stem), "0123456789_"); name != "" {
			return name
		}
	}
	return "service"
}

func printOperations(w io.Writer, operations []openapi.Operation) {
	fmt.Fprintln(w, "NAME\tREQUEST\tTAGS")
	for _, op := range operations {
		fmt.Fprintf(w, "%s\t%s\t%s\n", op.Name, safetext.Short(op.Method+" "+op.Path), safetext.Short(strings.Join(op.Tags, ", ")))
	}
}

func deliverProfile(out *output, draft openapi.Draft, path string) error {
	text := draft.Text
	if path != "-" {
		if err := createDraftFile(path, text); err != nil {
			return err
		}
		text = fmt.Sprintf("Wrote %s. Review it, and put it in the config's profiles_dir.\n", safetext.Line(path))
	}
	for _, line := range draft.Skipped {
		out.notef("skipped %s", line)
	}
	out.notef("%s and %s, with %s that say MARK for you to decide", safetext.Count(int64(draft.Reads), "read"), safetext.Count(int64(draft.Writes), "write"), safetext.Count(int64(draft.ToMark), "line"))
	return out.print(draft, func(w io.Writer) { fmt.Fprint(w, text) })
}
