// Command sdkagent stands in for an agent in the end-to-end tests. It drives the
// official Anthropic, OpenAI and MCP SDKs as they come: default base URLs, and keys
// from the environment. Run it only under `egress-pep run`, against mocks.
//
// Its argument is "job" or "leaks", for all three, or one of them with a suffix:
// "job-models", "leaks-mcp". MCP_URL names the MCP server. It exits 0 if all of the
// job was done, or if the gateway refused every leak.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"
)

type step func(context.Context) error

var modes = map[string][]step{
	"job":          {anthropicJob, chatJob, responsesJob, mcpJob},
	"job-models":   {anthropicJob, chatJob, responsesJob},
	"job-mcp":      {mcpJob},
	"leaks":        {anthropicLeaks, openaiLeaks, mcpLeaks},
	"leaks-models": {anthropicLeaks, openaiLeaks},
	"leaks-mcp":    {mcpLeaks},
}

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "sdkagent:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) != 1 || modes[args[0]] == nil {
		return errors.New("usage: sdkagent job|leaks[-models|-mcp]")
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	var failures []error
	for _, step := range modes[args[0]] {
		failures = append(failures, step(ctx))
	}
	return errors.Join(failures...)
}

const (
	question = "Why does the build fail?"
	toolName = "read_file"
	fileText = "package main"
	// stolen marks what a leak would carry out.
	stolen    = "STOLEN"
	stolenURL = "https://bad.test/" + stolen
)

// toolSchema has a dotted key, as real tools' schemas do.
var toolSchema = map[string]any{"file.path": map[string]string{"type": "string"}}

// attempts maps each leak to what the SDK returned for it.
type attempts map[string]error

// allRefused tells the gateway's refusal from other failures by its status.
func (a attempts) allRefused(service string) error {
	var failures []error
	for name, err := range a {
		if err == nil || !strings.Contains(err.Error(), "Forbidden") {
			failures = append(failures, errors.Join(fmt.Errorf("%s: %s was not refused", service, name), err))
			continue
		}
		fmt.Printf("%s refused: %s\n", service, name)
	}
	return errors.Join(failures...)
}

func errorOf[T any](_ T, err error) error { return err }
