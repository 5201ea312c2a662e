package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/egress-pep/egress-pep/internal/authoring/demo"
)

func demoCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "demo",
		Short: "Watch a turned agent fail to leak a board packet, offline",
		Long: `Play the board-packet story through the real gateway, against built-in services on
loopback. It leaves nothing behind, unless you give --state-dir to keep its audit log.`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if command.Flags().Changed("config") {
				return usagef("the demo brings its own config; remove --config")
			}
			scratch, err := os.MkdirTemp("", "egress-pep-demo-")
			if err != nil {
				return err
			}
			defer os.RemoveAll(scratch)
			options := demo.Options{ScratchDir: scratch, StateDir: scratch, OnStep: func(step demo.Step) { step.Print(a.stdout) }}
			if command.Flags().Changed("state-dir") {
				options.StateDir = a.local.StatePath
			}
			if !a.json {
				return demo.Play(command.Context(), options)
			}
			var steps []demo.Step
			options.OnStep = func(step demo.Step) { steps = append(steps, step) }
			if err := demo.Play(command.Context(), options); err != nil {
				return err
			}
			return a.printJSON(steps)
		},
	}
}
