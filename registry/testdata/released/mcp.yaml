version: 1
description: Named tools of one MCP server, over streamable HTTP
with:
  url: {description: The server's endpoint, required: true, matches: 'https?://[A-Za-z0-9.-]+(:[0-9]+)?(/[A-Za-z0-9._~/@:-]*)?'}
  server: {description: 'The server''s name in the capability matrix, as in mcp.SERVER.TOOL', matches: '[A-Za-z0-9_-]+'}

define: |
  {{define "free"}}{content: true, optional: true}{{end}}
  {{/* A bare origin would cover every path. */}}
  {{define "endpoint"}}{{urlOrigin .url}}/{{trimPrefix (urlPath .url) "/"}}{{end}}
  {{define "message"}}
    methods: POST
    dotted_keys: true
    params:
      jsonrpc: "2.0"
      id: {content: true, max_bytes: 200, optional: true}
  {{end}}

operations:
  "*":
    description: Call the tool
    effect: write
    legs_of: 'mcp.{{if .server}}{{.server}}.{{end}}{{.operation}}'
    params_under: params.arguments
    grants: |
      - url: {{template "endpoint" .}}
        {{template "message"}}
          method: tools/call
          params.name: {{json .operation}}
          params._meta: {{template "free"}}
          # Not content: free arguments may pick a recipient.
          params.arguments: {optional: true}
  # A read, so that keeping a session needs no approval and costs no write.
  mcp_session:
    description: Open, keep and close a session, and list the allowed tools
    effect: read
    legs: [external_comm]
    with_any: ["*"]
    grants: |
      - url: {{template "endpoint" .}}
        only_tools: {{json .allowed}}
        {{template "message"}}
          method:
            one_of: [initialize, server/discover, ping, tools/list, logging/setLevel, subscriptions/listen,
              notifications/initialized, notifications/cancelled, notifications/progress, notifications/roots/list_changed]
          {{- range split "_meta protocolVersion capabilities clientInfo cursor level requestId reason progressToken progress total message notifications.toolsListChanged notifications.promptsListChanged notifications.resourcesListChanged" " "}}
          params.{{.}}: {{template "free"}}
          {{- end}}
      # The empty answer to a server's ping, or an error for any request of the server's.
      - url: {{template "endpoint" .}}
        {{template "message"}}
          result: {content: true, max_bytes: 2, optional: true}
          error: {content: true, max_bytes: 1000, optional: true}
      # A resumed stream can replay a list of tools.
      - url: {{template "endpoint" .}}
        methods: GET
        only_tools: {{json .allowed}}
        params: {}
      - url: {{template "endpoint" .}}
        methods: DELETE
        params: {}
