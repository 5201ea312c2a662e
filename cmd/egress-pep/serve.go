package main

import (
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/egress-pep/egress-pep/internal/control/serve"
)

func serveCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "serve",
		Short: "Run the gateway for sandboxes that you attach yourself",
		Long: `Run the gateway until SIGINT or SIGTERM. Requests under way get limits.shutdown to
finish; a second signal cuts them. GET /readyz on the admin listener says when it is up.
SIGHUP reloads the config; one with a mistake leaves the old in force.`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			stops, hangups := make(chan os.Signal, 2), make(chan os.Signal, 1)
			signal.Notify(stops, os.Interrupt, syscall.SIGTERM)
			signal.Notify(hangups, syscall.SIGHUP)
			return serve.Run(command.Context(), a.local, version(), stops, hangups)
		},
	}
}
