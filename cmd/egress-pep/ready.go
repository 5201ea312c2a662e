package main

import (
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/spf13/cobra"
)

func (a *app) readyCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "ready",
		Short: "Ask the gateway that serves this config whether it is ready; for health checks",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			loaded, err := a.loadConfig()
			if err != nil {
				return err
			}
			if loaded.Listen.Admin == "" {
				return usagef("listen.admin is off, so there is nothing to ask; give it an address")
			}
			client := http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{}}
			response, err := client.Get("http://" + reachable(loaded.Listen.Admin) + "/readyz")
			if err != nil {
				return fmt.Errorf("%w; is `egress-pep serve` running with this config?", err)
			}
			defer response.Body.Close()
			if response.StatusCode != http.StatusOK {
				return fmt.Errorf("the gateway is not ready (status %d); its log says why", response.StatusCode)
			}
			return a.print(map[string]bool{"ready": true}, func(w io.Writer) { fmt.Fprintln(w, "ready") })
		},
	}
}
