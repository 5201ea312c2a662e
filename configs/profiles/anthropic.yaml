version: 2
description: Inference on Anthropic's Messages API, with client-side tools and inline sources only
credentials:
  anthropic: {hosts: [api.anthropic.com], env: ANTHROPIC_API_KEY, header: X-Api-Key, format: '{secret}'}
credential: anthropic

with:
  models: {description: The models that may be used (default any), list: true}
  token_budget: {description: The most tokens that responses may report in all, type: number, matches: '[1-9][0-9]{0,14}'}
  host: {description: The API's host, type: host, default: api.anthropic.com, matches: '[A-Za-z0-9.-]+(:[0-9]+)?'}
  base_url:
    description: The same API elsewhere, up to but without /v1, as in ANTHROPIC_BASE_URL
    type: url
    matches: 'https?://([A-Za-z0-9.-]+|\[[0-9A-Fa-f:]+\])(:[0-9]+)?(/[A-Za-z0-9._~@+-]+)*/?'
  login: {description: 'key, or own for the agent''s subscription under egress-pep agent', default: key, matches: 'key|own'}
default_allow: [inference, list_models]
headers: [Anthropic-*, X-Claude-*, X-App, Authorization, X-Api-Key, Api-Key]

define:
  api: {if: base_url, then: '${base_url}', else: 'https://${host}'}
  elsewhere: {if: {any: [base_url, not: {host: api.anthropic.com}]}, then: true, else: false}

refuse:
  - if: {all: [login: own, elsewhere]}
    problem: a subscription's login goes to Anthropic alone
    remedy: remove base_url and host, or use a key
  - if: {all: [base_url, not: {host: api.anthropic.com}]}
    problem: host and base_url both say where the API is
    remedy: keep base_url alone
  - if: {base_url: {matches: .*/v1}}
    problem: base_url ends before the API's version, as in Anthropic's SDKs
    remedy: remove /v1

shared:
  - &free {content: true, optional: true}
  - &short {content: true, max_bytes: 200, optional: true}
  - &login
    if: {login: own}
    then: {credential: "", login: bearer}
  # The names that are excluded are those by which a router, behind base_url, searches the web.
  - &model
    if: models
    then: {one_of: '${models}'}
    else: {content: true, excludes: '(?i):online|@preset/|perplexity/'}
  - &client_tool {matches: 'custom|(bash|text_editor|memory|computer|computer_toolset|browser_toolset)_[0-9]{8}', optional: true}

  # A content block carries its source inline.
  - &inline_source
    ${block}.source: *free
    ${block}.source.type: {one_of: [base64, text, content], optional: true}
    ${block}.source.url: {absent: true}
    ${block}.source.file_id: {absent: true}
    ${block}.source.content: *free
    ${block}.source.content.type: {one_of: [text, image], optional: true}
    ${block}.source.content.source.type: {one_of: [base64], optional: true}
    ${block}.source.content.source.url: {absent: true}
    ${block}.source.content.source.file_id: {absent: true}
  # Another server may fetch a URL from a source's data, or from a member of its own. So there, a block's members are listed.
  - &block_members
    if: elsewhere
    then:
      ${block}: {closed: true, content: true, optional: true}
      ${block}.cache_control: *free
      ${block}.caller: *free
      ${block}.citations: *free
      ${block}.context: *free
      ${block}.data: *free
      ${block}.encrypted_content: *free
      ${block}.from: *free
      ${block}.id: *free
      ${block}.input: *free
      ${block}.is_error: *free
      ${block}.name: *free
      ${block}.signature: *free
      ${block}.state_changes: *free
      ${block}.tabs: *free
      ${block}.text: *free
      ${block}.thinking: *free
      ${block}.title: *free
      ${block}.to: *free
      ${block}.tool: *free
      ${block}.tool_changes: *free
      ${block}.tool_name: *free
      ${block}.tool_use_id: *free
      ${block}.toolset_name: *free
      ${block}.transformations: *free
      ${block}.trigger: *free
      ${block}.source.data: {inline: true, content: true, optional: true}
      ${block}.source.content.source.data: {inline: true, content: true, optional: true}
    else:
      ${block}: *free

  # A top-level parameter that is not listed is refused: mcp_servers, container and thread among them.
  # Inside content, the rules list the types of tool, block and source, at each place where the API takes one.
  - &request
    <<: *login
    methods: POST
    dotted_keys: true
    refusals:
      # On this answer, Claude Code sends whole conversations from then on.
      - at: params.thread
        status: 400
        expected: true
        body: '{"type": "error", "error": {"type": "invalid_request_error", "message": "{detail}", "details": {"error_code": "thread_unsupported_request"}}}'
      - {at: '*', body: '{"type": "error", "error": {"type": "invalid_request_error", "message": "{detail}"}}'}
    new_members:
      never: '.*(mcp|container|thread|web|search|fetch|url|callback|upload|fileid|skill|plugin|advisor|servertool|codeexec|apikey|apibase|extrabody|extraheaders).*|files?|store|background|models|preset|prompt|input|datasources'
      types: [messages.content.type, messages.content.content.type]
    params:
      beta: {one_of: [true], in: query, optional: true}
      model: *model
      max_tokens: *free
      stream: *free
      temperature: *free
      top_k: *free
      top_p: *free
      stop_sequences: *free
      metadata: *free
      thinking: *free
      tool_choice: *free
      cache_control: *free
      context_management: *free
      compaction: *free
      diagnostics: *free
      output_config: *free
      output_format: *free
      service_tier: *free
      speed: *free
      inference_geo: *free
      billing_policy: *free
      safeguards: *free
      fallback_credit_token: *free
      fallbacks.model: {<<: *model, optional: true}
      fallbacks.max_tokens: *free
      fallbacks.speed: *free
      fallbacks.thinking: *free
      fallbacks.output_config: *free
      system: *free
      system.type: {one_of: [text], optional: true}
      tools: *free
      tools.type: *client_tool
      messages: *free
      messages.content.type:
        one_of: [text, image, document, search_result, thinking, redacted_thinking, tool_use, tool_result, compaction, tool_addition, tool_removal, fallback]
        optional: true
      messages.content.content.type: {one_of: [text, image, document, search_result, tool_reference, browser_state], optional: true}
      messages.content.content.content: *free
      messages.content.content.content.type: {one_of: [text], optional: true}
      <<:
        - for: {block: [messages.content, messages.content.content]}
          do: [*block_members, *inline_source]
        - for: {change: [messages.content, messages.content.tool_changes]}
          do:
            ${change}.tool.type: {one_of: [tool_reference, tool_definition], optional: true}
            ${change}.tool.definition.type: *client_tool

operations:
  inference:
    description:
      if: models
      then: Send prompts to ${models}, and count their tokens
      else: Send prompts to any model, and count their tokens
    effect: read
    legs: [external_comm]
    grants:
      - <<: *request
        url: ${api}/v1/messages
        counts_tokens: true
        token_budget: {if: token_budget, then: '${token_budget}'}
      - <<: *request
        url: ${api}/v1/messages/count_tokens

  list_models:
    description: List the models
    effect: read
    legs: [external_comm]
    grants:
      for: {endpoint: [models, models/*]}
      do:
        <<: *login
        url: ${api}/v1/${endpoint}
        methods: GET
        params: {beta: *short, limit: *short, after_id: *short, before_id: *short, lifecycle: *short, 'lifecycle[]': *short}

  read_account:
    description: Read the plan and usage of the agent's own Claude account
    effect: read
    legs: [external_comm]
    with_any: [inference]
    grants:
      if: {login: own}
      then:
        - {<<: *login, url: 'https://api.anthropic.com/api/oauth/profile', methods: GET, params: {}}
        - {<<: *login, url: 'https://api.anthropic.com/api/oauth/usage', methods: GET, params: {}}

  refresh_login:
    description: Refresh the agent's own Claude login
    effect: read
    legs: [external_comm]
    with_any: [inference]
    grants:
      if: {login: own}
      then:
        url: https://platform.claude.com/v1/oauth/token
        methods: POST
        credential: ""
        login: refresh
        params:
          grant_type: refresh_token
          refresh_token: {content: true, max_bytes: 8KB}
          client_id: {content: true, max_bytes: 100}
          scope: {content: true, max_bytes: 500, optional: true}

  read_policy:
    description: Read the settings and limits that your organization has set for Claude Code
    effect: read
    legs: [external_comm]
    grants:
      - {<<: *login, url: '${api}/api/claude_code/settings', methods: GET, params: {}}
      - {<<: *login, url: '${api}/api/claude_code/policy_limits', methods: GET, params: {}}

  hello:
    description: Answer the probes by which Claude Code tests its connection
    effect: read
    legs: []
    with_any: [inference]
    grants:
      - url: https://api.anthropic.com/api/hello
        answer: {body: '{"message": "hello"}'}
      - url: https://platform.claude.com/v1/oauth/hello
        answer: {body: '{"message": "hello"}'}
