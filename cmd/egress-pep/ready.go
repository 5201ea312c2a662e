package main

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/egress-pep/egress-pep/internal/control/admin"
	"github.com/egress-pep/egress-pep/internal/control/serve"
)

func readyCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "ready",
		Short: "Ask the gateway that serves this config whether it is ready; for health checks",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if err := askReady(command.Context(), a); err != nil {
				return err
			}
			return a.print(map[string]bool{"ready": true}, func(w io.Writer) { fmt.Fprintln(w, "ready") })
		},
	}
}

func askReady(ctx context.Context, a *app) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	if a.server.given() {
		client, err := a.server.client("", a.notef)
		if err != nil {
			return err
		}
		return client.Ready(ctx)
	}
	loaded, err := a.local.Config()
	if err != nil {
		return err
	}
	if loaded.Listen.Admin == "" {
		return usagef("listen.admin is off, so there is nothing to ask; give it an address")
	}
	return admin.Probe(ctx, serve.Reachable(loaded.Listen.Admin), loaded.Admin.TLS())
}
