version: 1
description: Inference on Anthropic's Messages API, with client-side tools and inline sources only
with:
  models: {description: The models that may be used (default any), list: true}
  token_budget: {description: The most tokens that responses may report in all, matches: '[1-9][0-9]{0,14}'}
  host: {description: The API's host, default: api.anthropic.com, matches: '[A-Za-z0-9.-]+(:[0-9]+)?'}
  base_url:
    description: The same API elsewhere, up to but without /v1, as in ANTHROPIC_BASE_URL
    matches: 'https?://([A-Za-z0-9.-]+|\[[0-9A-Fa-f:]+\])(:[0-9]+)?(/[A-Za-z0-9._~@+-]+)*/?'
  login: {description: 'key, or own for the agent''s subscription under egress-pep agent', default: key, matches: 'key|own'}
credentials:
  anthropic: {hosts: [api.anthropic.com], env: ANTHROPIC_API_KEY, header: X-Api-Key, format: '{secret}'}
credential: anthropic
default_allow: [inference, list_models]

# A top-level parameter that is not listed is refused: mcp_servers, container and
# thread among them. Inside content, the rules list the types of tool, block and
# source, at each place where the API takes one. The model names that are excluded
# are those by which a router, behind base_url, searches the web.
define: |
  {{define "free"}}{content: true, optional: true}{{end}}
  {{define "model"}}{{if .models}}one_of: {{json .models}}{{else}}content: true, excludes: '(?i):online|@preset/|perplexity/'{{end}}{{end}}
  {{define "client tool"}}{matches: 'custom|(bash|text_editor|memory|computer|computer_toolset|browser_toolset)_[0-9]{8}', optional: true}{{end}}

  {{/* The merge key makes this fit at any depth. */}}
  {{define "login"}}<<: { {{- if eq .login "own"}}credential: "", login: bearer{{end -}} }{{end}}

  {{define "base"}}
    {{- if and (eq .login "own") (or .base_url (ne .host "api.anthropic.com"))}}{{fail "a subscription's login goes to Anthropic alone; remove base_url and host, or use a key"}}
    {{- else if not .base_url}}https://{{.host}}
    {{- else if ne .host "api.anthropic.com"}}{{fail "host and base_url both say where the API is; keep base_url alone"}}
    {{- else if hasSuffix (trimSuffix .base_url "/") "/v1"}}{{fail "base_url ends before the API's version, as in Anthropic's SDKs; remove /v1"}}
    {{- else}}{{trimSuffix .base_url "/"}}{{end}}
  {{- end}}

  {{define "inline source"}}
      {{.}}.source: {{template "free"}}
      {{.}}.source.type: {one_of: [base64, text, content], optional: true}
      {{.}}.source.url: {absent: true}
      {{.}}.source.file_id: {absent: true}
      {{.}}.source.content: {{template "free"}}
      {{.}}.source.content.type: {one_of: [text, image], optional: true}
      {{.}}.source.content.source.type: {one_of: [base64], optional: true}
      {{.}}.source.content.source.url: {absent: true}
      {{.}}.source.content.source.file_id: {absent: true}
  {{end}}

  {{/* Another server may fetch a URL from a source's data, or from a member of its own. */}}
  {{define "block elsewhere"}}
      {{.}}: {closed: true, content: true, optional: true}
      {{- range split "cache_control caller citations context data encrypted_content from id input is_error name signature state_changes tabs text thinking title to tool tool_changes tool_name tool_use_id toolset_name transformations trigger" " "}}
      {{$}}.{{.}}: {{template "free"}}
      {{- end}}
      {{.}}.source.data: {inline: true, content: true, optional: true}
      {{.}}.source.content.source.data: {inline: true, content: true, optional: true}
  {{end}}

  {{define "tool change"}}
      {{.}}.tool.type: {one_of: [tool_reference, tool_definition], optional: true}
      {{.}}.tool.definition.type: {{template "client tool"}}
  {{end}}

  {{define "request"}}
    methods: POST
    {{template "login" .}}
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
      beta: {one_of: [true], optional: true}
      model: { {{template "model" .}} }
      {{- range split "max_tokens stream temperature top_k top_p stop_sequences metadata thinking tool_choice cache_control context_management compaction diagnostics output_config output_format service_tier speed inference_geo billing_policy safeguards fallback_credit_token system tools messages messages.content.content.content" " "}}
      {{.}}: {{template "free"}}
      {{- end}}
      {{- range split "messages.content messages.content.content" " "}}
      {{if or $.base_url (ne $.host "api.anthropic.com")}}{{template "block elsewhere" .}}{{else}}{{.}}: {{template "free"}}{{end}}
      {{- end}}
      fallbacks.model: { {{template "model" .}}, optional: true}
      {{- range split "max_tokens speed thinking output_config" " "}}
      fallbacks.{{.}}: {{template "free"}}
      {{- end}}
      system.type: {one_of: [text], optional: true}
      tools.type: {{template "client tool"}}
      messages.content.type:
        one_of: [text, image, document, search_result, thinking, redacted_thinking, tool_use, tool_result, compaction, tool_addition, tool_removal, fallback]
        optional: true
      messages.content.content.type: {one_of: [text, image, document, search_result, tool_reference, browser_state], optional: true}
      messages.content.content.content.type: {one_of: [text], optional: true}
      {{template "inline source" "messages.content"}}
      {{template "inline source" "messages.content.content"}}
      {{template "tool change" "messages.content"}}
      {{template "tool change" "messages.content.tool_changes"}}
  {{end}}

operations:
  inference:
    description: Send prompts to {{or (join .models " or ") "any model"}}, and count their tokens
    effect: read
    legs: [external_comm]
    grants: |
      - url: {{template "base" .}}/v1/messages
        {{- if .token_budget}}
        token_budget: {{.token_budget}}
        {{- end}}
        {{template "request" .}}
      - url: {{template "base" .}}/v1/messages/count_tokens
        {{template "request" .}}
  list_models:
    description: List the models
    effect: read
    legs: [external_comm]
    grants: |
      {{- range split "models models/*" " "}}
      - url: {{template "base" $}}/v1/{{.}}
        methods: GET
        {{template "login" $}}
        params:
          {{- range split "beta limit after_id before_id lifecycle lifecycle[]" " "}}
          {{json .}}: {content: true, max_bytes: 200, optional: true}
          {{- end}}
      {{- end}}
  read_account:
    description: Read the plan and usage of the agent's own Claude account
    effect: read
    legs: [external_comm]
    with_any: [inference]
    grants: |
      {{- if eq .login "own"}}{{range split "oauth/profile oauth/usage" " "}}
      - url: https://api.anthropic.com/api/{{.}}
        methods: GET
        {{template "login" $}}
        params: {}
      {{- end}}{{end}}
  refresh_login:
    description: Refresh the agent's own Claude login
    effect: read
    legs: [external_comm]
    with_any: [inference]
    grants: |
      {{- if eq .login "own"}}
      - url: https://platform.claude.com/v1/oauth/token
        methods: POST
        credential: ""
        login: refresh
        params:
          grant_type: refresh_token
          refresh_token: {content: true, max_bytes: 8KB}
          client_id: {content: true, max_bytes: 100}
          scope: {content: true, max_bytes: 500, optional: true}
      {{- end}}
  read_policy:
    description: Read the settings and limits that your organization has set for Claude Code
    effect: read
    legs: [external_comm]
    grants: |
      {{- range split "settings policy_limits" " "}}
      - url: {{template "base" $}}/api/claude_code/{{.}}
        methods: GET
        {{template "login" $}}
        params: {}
      {{- end}}
  hello:
    description: Answer the probes by which Claude Code tests its connection
    effect: read
    legs: []
    with_any: [inference]
    grants: |
      {{- range split "api.anthropic.com/api/hello platform.claude.com/v1/oauth/hello" " "}}
      - url: https://{{.}}
        answer: {body: '{"message": "hello"}'}
      {{- end}}
