# The tools of Bernstein's own MCP server, which talk to a local process only.
tools:
  - name: mcp.bernstein_health
    capabilities: []
  - name: mcp.bernstein_run
    capabilities: [private_data]
  - name: mcp.bernstein_status
    capabilities: [private_data]
  - name: mcp.bernstein_tasks
    capabilities: [private_data]
  - name: mcp.bernstein_cost
    capabilities: [private_data]
  - name: mcp.bernstein_shutdown_orchestrator
    capabilities: []
  - name: mcp.bernstein_cancel
    capabilities: []
  - name: mcp.bernstein_stop
    capabilities: []
  - name: mcp.bernstein_approve
    capabilities: []
  - name: mcp.bernstein_complete
    capabilities: []
  - name: mcp.bernstein_create_subtask
    capabilities: [private_data]
  - name: mcp.load_skill
    capabilities: [private_data]
