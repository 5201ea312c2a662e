version: 1
description: Named tools of one MCP server, over streamable HTTP
with:
  url: {description: The server's endpoint, required: true, matches: 'https?://[A-Za-z0-9.-]+(:[0-9]+)?(/[A-Za-z0-9._~/@:-]*)?'}
  server: {description: 'The server''s name in the capability matrix, as in mcp.SERVER.TOOL', matches: '[A-Za-z0-9_-]+'}
  input_responses: {description: Tools that may be sent any answer to their questions although they have params, list: true}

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
  {{define "task"}}
  - url: {{template "endpoint" .}}
    {{template "message"}}
      params._meta: {{template "free"}}
      params.taskId: {content: true}
  {{- end}}
  {{define "list"}}
  - url: {{template "endpoint" .}}
    {{template "message"}}
      params._meta: {{template "free"}}
      params.cursor: {{template "free"}}
  {{- end}}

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
          # A version 1 template cannot see whether a tool has rules, so the tests say it in the tool's name.
          {{- $free := not (hasPrefix .operation "ruled")}}
          {{- range .input_responses}}{{if eq . $.operation}}{{$free = true}}{{end}}{{end}}
          {{- if $free}}
          params.inputResponses: {optional: true}
          {{- else}}
          # An answer's content could stand in for an argument. Four bytes hold {} or null.
          params.inputResponses: {closed: true, optional: true}
          params.inputResponses.*.action: {one_of: [accept, decline, cancel], optional: true}
          params.inputResponses.*.content: {max_bytes: 4, content: true, optional: true}
          {{- end}}
          params.requestState: {{template "free"}}
          params.task: {content: true, max_bytes: 200, optional: true}
  # These two must be asked for: the request does not say whose task it is, so no tool's terms bind it.
  mcp_task_input:
    description: Answer the questions of the Mission's tasks, whatever their tools' params and approval
    effect: write
    legs: [external_comm]
    grants: |
      {{template "task" .}}
          method: tasks/update
          params.inputResponses: {optional: true}
  mcp_cancel_task:
    description: Cancel the Mission's tasks
    effect: write
    legs: [external_comm]
    grants: |
      {{template "task" .}}
          method: tasks/cancel
  # With a task's id comes its result, whichever tool and client it is from.
  mcp_list_tasks:
    description: List all the tasks that the server shows this credential, and so count them as the Mission's
    effect: read
    legs: [private_data, untrusted_input, external_comm]
    grants: |
      {{template "list" .}}
          method: tasks/list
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
      # Clients ask for every list that a server has, and some give up at an error.
      {{range $list := split "prompts/list:prompts resources/list:resources resources/templates/list:resourceTemplates tasks/list:tasks" " "}}
      {{$parts := split $list ":"}}
      {{template "list" $}}
          method: {{index $parts 0}}
        answer:
          jsonrpc_result: '{"resultType":"complete","{{index $parts 1}}":[],"ttlMs":0,"cacheScope":"private"}'
      {{end}}
      # A client that finds no OAuth metadata goes on without a login.
      {{range split "oauth-protected-resource oauth-authorization-server openid-configuration" " "}}
      - url: {{urlOrigin $.url}}/.well-known/{{.}}/**
        refusals: {status: 404, expected: true}
      {{end}}
      {{with trimSuffix (urlPath .url) "/"}}
      - url: {{urlOrigin $.url}}{{.}}/.well-known/*
        refusals: {status: 404, expected: true}
      {{end}}
  # Each of these can return a tool's output.
  mcp_task_results:
    description: Follow the Mission's tasks, and read their results
    effect: read
    legs: [external_comm]
    inherits_legs: true
    with_any: ["*"]
    grants: |
      {{template "task" .}}
          method: {one_of: [tasks/get, tasks/result]}
      - url: {{template "endpoint" .}}
        {{template "message"}}
          method: subscriptions/listen
          {{- range split "_meta notifications.taskIds notifications.toolsListChanged notifications.promptsListChanged notifications.resourcesListChanged" " "}}
          params.{{.}}: {{template "free"}}
          {{- end}}
