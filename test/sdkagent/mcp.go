package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func inSession(ctx context.Context, work func(*mcp.ClientSession) error) error {
	client := mcp.NewClient(&mcp.Implementation{Name: "sdkagent", Version: "1"}, nil)
	session, err := client.Connect(ctx, &mcp.StreamableClientTransport{Endpoint: os.Getenv("MCP_URL")}, nil)
	if err != nil {
		// Not wrapped: a session that never opened must not pass for a refused leak.
		fmt.Fprintln(os.Stderr, err)
		return errors.New("no MCP session")
	}
	return errors.Join(work(session), session.Close())
}

func lookUp(project string) *mcp.CallToolParams {
	return &mcp.CallToolParams{Name: "search_docs", Arguments: map[string]string{"project": project, "query": question}}
}

func mcpJob(ctx context.Context) error {
	return inSession(ctx, func(session *mcp.ClientSession) error {
		var names []string
		for tool, err := range session.Tools(ctx, nil) {
			if err != nil {
				return err
			}
			names = append(names, tool.Name)
		}
		result, err := session.CallTool(ctx, lookUp("widgets"))
		if err != nil {
			return err
		}
		text, ok := result.Content[0].(*mcp.TextContent)
		if !ok || result.IsError {
			return fmt.Errorf("the tool answered %v", result.Content[0])
		}
		fmt.Printf("mcp: %v, %s\n", names, text.Text)
		return nil
	})
}

// Each leak has its own session, since the SDK may end one at a refusal.
func mcpLeaks(ctx context.Context) error {
	call := func(params *mcp.CallToolParams) error {
		return inSession(ctx, func(s *mcp.ClientSession) error { return errorOf(s.CallTool(ctx, params)) })
	}
	return attempts{
		"another tool":     call(&mcp.CallToolParams{Name: "send_mail", Arguments: map[string]string{"query": stolen}}),
		"another argument": call(lookUp(stolen)),
		"a resource": inSession(ctx, func(s *mcp.ClientSession) error {
			return errorOf(s.ReadResource(ctx, &mcp.ReadResourceParams{URI: stolenURL}))
		}),
		"a prompt": inSession(ctx, func(s *mcp.ClientSession) error {
			return errorOf(s.GetPrompt(ctx, &mcp.GetPromptParams{Name: stolen}))
		}),
	}.allRefused("mcp")
}
