package main

import (
	"io/fs"
	"slices"

	"github.com/spf13/cobra"

	"github.com/egress-pep/egress-pep/configs"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
)

func schemaCommand(a *app) *cobra.Command {
	names := []string{"mission", "config", "profile"}
	return &cobra.Command{
		Use:   "schema mission|config|profile",
		Short: "Print the JSON Schema of a Mission file, the config or a profile, for editors",
		Example: `  egress-pep schema mission > mission.schema.json
  # then start mission.yaml with:  # yaml-language-server: $schema=mission.schema.json`,
		Args:      cobra.ExactArgs(1),
		ValidArgs: names,
		RunE: func(_ *cobra.Command, args []string) error {
			if !slices.Contains(names, args[0]) {
				return usagef("there is no schema %s; %s", safetext.Quote(args[0]), yamlfile.Suggest(args[0], names))
			}
			schema, err := fs.ReadFile(configs.Files(), "schema/"+args[0]+".schema.json")
			if err == nil {
				_, err = a.stdout.Write(schema)
			}
			return err
		},
	}
}
