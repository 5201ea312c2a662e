version: 2
description: Named tools of one MCP server, over streamable HTTP

with:
  url: {description: The server's endpoint, type: url, required: true, matches: 'https?://[A-Za-z0-9.-]+(:[0-9]+)?(/[A-Za-z0-9._~/@:-]*)?'}
  server: {description: 'The server''s name in the capability matrix, as in mcp.SERVER.TOOL', matches: '[A-Za-z0-9_-]+'}
  input_responses: {description: Tools that may be sent any answer to their questions although they have params, list: true}
headers: [Mcp-*, Last-Event-Id, Authorization, X-Api-Key, Api-Key]

shared:
  - &free {content: true, optional: true}
  - &post
    url: ${url.exact} # a bare origin would cover every path
    methods: POST
    dotted_keys: true
  # The members of any message, of one about a task, and of one that asks for a list.
  - &message
    jsonrpc: "2.0"
    id: {content: true, max_bytes: 200, optional: true}
  - &task {<<: *message, params._meta: *free, params.taskId: {from: tasks, content: true}}
  - &list {<<: *message, params._meta: *free, params.cursor: *free}
  - &list_changes
    params.notifications.toolsListChanged: *free
    params.notifications.promptsListChanged: *free
    params.notifications.resourcesListChanged: *free

operations:
  "*":
    description: Call the tool
    effect: write
    legs_of: {if: server, then: 'mcp.${server}.${operation}', else: 'mcp.${operation}'}
    params_under: params.arguments
    grants:
      - <<: *post
        # Revision 2025-11-25 has the first of these, and the tasks extension the second.
        capture: {tasks: [result.task.taskId, result.taskId]}
        params:
          method: tools/call
          params.name: ${operation}
          params._meta: *free
          # Not content: free arguments may pick a recipient.
          params.arguments: {optional: true}
          params.requestState: *free
          params.task: {content: true, max_bytes: 200, optional: true}
          <<:
            - *message
            - if: {all: [has_params, not: {input_responses: '${operation}'}]}
              # An answer's content could stand in for an argument. Four bytes hold {} or null.
              then:
                params.inputResponses: {closed: true, optional: true}
                params.inputResponses.*.action: {one_of: [accept, decline, cancel], optional: true}
                params.inputResponses.*.content: {max_bytes: 4, content: true, optional: true}
              else:
                params.inputResponses: {optional: true}

  # These two must be asked for: the request does not say which tool the task is of, so no tool's terms bind it.
  mcp_task_input:
    description: Answer the questions of the Mission's tasks, whatever their tools' params and approval
    effect: write
    legs: [external_comm]
    grants:
      - <<: *post
        params: {<<: *task, method: tasks/update, params.inputResponses: {optional: true}}

  mcp_cancel_task:
    description: Cancel the Mission's tasks
    effect: write
    legs: [external_comm]
    grants:
      - <<: *post
        params: {<<: *task, method: tasks/cancel}

  # With a task's id comes its result, whichever tool and client it is from.
  mcp_list_tasks:
    description: List all the tasks that the server shows this credential, and so count them as the Mission's
    effect: read
    legs: [private_data, untrusted_input, external_comm]
    grants:
      - <<: *post
        capture: {tasks: result.tasks.taskId}
        params: {<<: *list, method: tasks/list}

  # A read, so that keeping a session needs no approval and costs no write.
  mcp_session:
    description: Open, keep and close a session, and list the allowed tools
    effect: read
    legs: [external_comm]
    with_any: ["*"]
    grants:
      - <<: *post
        only_tools: ${allowed}
        params:
          <<: [*message, *list_changes]
          method:
            one_of: [initialize, server/discover, ping, tools/list, logging/setLevel, subscriptions/listen,
              notifications/initialized, notifications/cancelled, notifications/progress, notifications/roots/list_changed]
          params._meta: *free
          params.protocolVersion: *free
          params.capabilities: *free
          params.clientInfo: *free
          params.cursor: *free
          params.level: *free
          params.requestId: *free
          params.reason: *free
          params.progressToken: *free
          params.progress: *free
          params.total: *free
          params.message: *free
      # The empty answer to a server's ping, or an error for any request of the server's.
      - <<: *post
        params:
          <<: *message
          result: {content: true, max_bytes: 2, optional: true}
          error: {content: true, max_bytes: 1000, optional: true}
      # A resumed stream can replay a list of tools.
      - url: ${url.exact}
        methods: GET
        only_tools: ${allowed}
        params: {}
      - url: ${url.exact}
        methods: DELETE
        params: {}

      # Clients ask for every list that a server has, and some give up at an error.
      - <<: *post
        params: {<<: *list, method: prompts/list}
        answer: {jsonrpc_result: '{"resultType":"complete","prompts":[],"ttlMs":0,"cacheScope":"private"}'}
      - <<: *post
        params: {<<: *list, method: resources/list}
        answer: {jsonrpc_result: '{"resultType":"complete","resources":[],"ttlMs":0,"cacheScope":"private"}'}
      - <<: *post
        params: {<<: *list, method: resources/templates/list}
        answer: {jsonrpc_result: '{"resultType":"complete","resourceTemplates":[],"ttlMs":0,"cacheScope":"private"}'}
      - <<: *post
        params: {<<: *list, method: tasks/list}
        answer: {jsonrpc_result: '{"resultType":"complete","tasks":[],"ttlMs":0,"cacheScope":"private"}'}

      # A client that finds no OAuth metadata goes on without a login.
      - for: {document: [oauth-protected-resource, oauth-authorization-server, openid-configuration]}
        do:
          url: ${url.origin}/.well-known/${document}/**
          refusals: {status: 404, expected: true}
      - if: url.path
        then:
          url: ${url}/.well-known/*
          refusals: {status: 404, expected: true}

  # Each of these can return a tool's output.
  mcp_task_results:
    description: Follow the Mission's tasks, and read their results
    effect: read
    legs: [external_comm]
    inherits_legs: true
    with_any: ["*"]
    grants:
      - <<: *post
        params: {<<: *task, method: {one_of: [tasks/get, tasks/result]}}
      - <<: *post
        params:
          <<: [*message, *list_changes]
          method: subscriptions/listen
          params._meta: *free
          params.notifications.taskIds: {<<: *free, from: tasks}
