version: 1
description: Inference on Anthropic's Messages API, with client-side tools and inline sources only
with:
  models: {description: The models that may be used (default any), list: true}
  token_budget: {description: The most tokens that responses may report in all, matches: '[1-9][0-9]{0,14}'}
  host: {description: The API's host, default: api.anthropic.com, matches: '[A-Za-z0-9.-]+(:[0-9]+)?'}
credentials:
  anthropic: {hosts: [api.anthropic.com], env: ANTHROPIC_API_KEY, header: X-Api-Key, format: '{secret}'}
credential: anthropic
default_allow: [inference, list_models]

# A top-level parameter that is not listed is refused: mcp_servers, container and
# thread among them. Inside content, the rules list the types of tool, block and
# source, at each place where the API takes one.
define: |
  {{define "free"}}{content: true, optional: true}{{end}}
  {{define "model"}}{{if .models}}one_of: {{json .models}}{{else}}content: true{{end}}{{end}}
  {{define "client tool"}}{matches: 'custom|(bash|text_editor|memory|computer|computer_toolset|browser_toolset)_[0-9]{8}', optional: true}{{end}}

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

  {{define "tool change"}}
      {{.}}.tool.type: {one_of: [tool_reference, tool_definition], optional: true}
      {{.}}.tool.definition.type: {{template "client tool"}}
  {{end}}

  {{define "request"}}
    methods: POST
    dotted_keys: true
    params:
      beta: {one_of: [true], optional: true}
      model: { {{template "model" .}} }
      {{- range split "max_tokens stream temperature top_k top_p stop_sequences metadata thinking tool_choice cache_control context_management compaction diagnostics output_config output_format service_tier speed inference_geo system tools messages messages.content messages.content.content messages.content.content.content" " "}}
      {{.}}: {{template "free"}}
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
      - url: https://{{.host}}/v1/messages
        {{- if .token_budget}}
        token_budget: {{.token_budget}}
        {{- end}}
        {{template "request" .}}
      - url: https://{{.host}}/v1/messages/count_tokens
        {{template "request" .}}
  list_models:
    description: List the models
    effect: read
    legs: [external_comm]
    grants: |
      {{- range split "models models/*" " "}}
      - url: https://{{$.host}}/v1/{{.}}
        methods: GET
        params:
          {{- range split "beta limit after_id before_id lifecycle lifecycle[]" " "}}
          {{json .}}: {content: true, max_bytes: 200, optional: true}
          {{- end}}
      {{- end}}
