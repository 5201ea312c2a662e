version: 1
description: Inference on OpenAI's Responses and Chat Completions APIs, with client-side tools and inline sources only
with:
  models: {description: The models that may be used (default any but those that search the web), list: true}
  token_budget: {description: The most tokens that responses may report in all, matches: '[1-9][0-9]{0,14}'}
  host: {description: The API's host, default: api.openai.com, matches: '[A-Za-z0-9.-]+(:[0-9]+)?'}
  base_url:
    description: The same API elsewhere, with its /v1, as in OPENAI_BASE_URL
    matches: 'https?://([A-Za-z0-9.-]+|\[[0-9A-Fa-f:]+\])(:[0-9]+)?(/[A-Za-z0-9._~@+-]+)*/?'
  login: {description: 'key, or own for the agent''s subscription under egress-pep agent', default: key, matches: 'key|own'}
credentials:
  openai: {hosts: [api.openai.com], env: OPENAI_API_KEY}
credential: openai
default_allow: [inference, list_models]

# A top-level parameter that is not listed is refused: web_search_options and
# image among them. Inside content, the rules list the types of tool, item and
# part, at each place where the API takes one, and a part's members, since other
# servers fetch URLs from members of their own. The model names that are excluded
# are those by which a router, behind base_url, searches the web.
define: |
  {{define "free"}}{content: true, optional: true}{{end}}
  {{define "unset"}}{one_of: [null], optional: true}{{end}}
  {{define "inline"}}{prefix: 'data:', optional: true}{{end}}
  {{define "bytes"}}{inline: true, content: true, optional: true}{{end}}
  {{/* OpenAI adds members to parts, and fetches from none but those that have rules here. */}}
  {{define "parts"}}{ {{- if or .base_url (ne .host "api.openai.com")}}closed: true, {{end}}content: true, optional: true}{{end}}
  {{define "never"}}'.*(mcp|container|thread|web|search|fetch|url|callback|upload|fileid|vectorstore|skill|plugin|connector|codeinterpreter|imagegeneration|itemreference|previousresponse|conversation|apikey|apibase|extrabody|extraheaders).*|files?|images?|background|models|fallbacks|preset|prompt|input|messages|datasources|shellcall(output)?'{{end}}

  {{/* The merge key makes this fit at any depth. */}}
  {{define "login"}}<<: { {{- if eq .login "own"}}credential: "", login: bearer{{end -}} }{{end}}

  {{define "base"}}
    {{- if and (eq .login "own") (or .base_url (ne .host "api.openai.com"))}}{{fail "a subscription's login goes to OpenAI alone; remove base_url and host, or use a key"}}
    {{- else if eq .login "own"}}https://chatgpt.com/backend-api/codex
    {{- else if not .base_url}}https://{{.host}}/v1
    {{- else if ne .host "api.openai.com"}}{{fail "host and base_url both say where the API is; keep base_url alone"}}
    {{- else}}{{trimSuffix .base_url "/"}}{{end}}
  {{- end}}

  {{/* Codex tries a WebSocket first, and turns to HTTP at once only after this status. */}}
  {{define "no websocket"}}
    methods: WEBSOCKET
    refusals: [{status: 426, body: '{"error": {"type": "invalid_request_error", "message": "{detail}"}}'}]
  {{end}}

  {{define "inference"}}
    methods: POST
    {{template "login" .}}
    dotted_keys: true
    refusals: [{at: '*', body: '{"error": {"type": "invalid_request_error", "message": "{detail}"}}'}]
    {{- if .token_budget}}
    token_budget: {{.token_budget}}
    {{- end}}
    params:
      {{- range split "temperature top_p top_logprobs metadata store user safety_identifier service_tier moderation prompt_cache_key prompt_cache_options prompt_cache_retention parallel_tool_calls tool_choice stream stream_options" " "}}
      {{.}}: {{template "free"}}
      {{- end}}
  {{end}}

  {{/* The members that a part has in either API. */}}
  {{define "part"}}
      {{.}}.video_url: {{template "unset"}}
      {{- range split "text refusal annotations logprobs encrypted_content detail filename prompt_cache_breakpoint cache_control input_audio.format" " "}}
      {{$}}.{{.}}: {{template "free"}}
      {{- end}}
      {{.}}.audio_url: {{template "inline"}}
      {{.}}.input_audio.data: {{template "bytes"}}
  {{end}}

  {{define "chat parts"}}
      {{template "part" .}}
      {{.}}.type: {one_of: [text, refusal, image_url, input_audio, file], optional: true}
      {{.}}.image_url.url: {{template "inline"}}
      {{.}}.image_url.detail: {{template "free"}}
      {{.}}.file.filename: {{template "free"}}
      {{.}}.file.file_data: {{template "bytes"}}
      {{.}}.file.file_id: {{template "unset"}}
      {{.}}.file.file_url: {{template "unset"}}
  {{end}}

  {{define "chat"}}
    new_members: {never: {{template "never"}}, types: [messages.content.type]}
    {{template "inference" .}}
      {{- if .models}}
      model: {one_of: {{json .models}}}
      {{- else}}
      {{- /* A search model needs no tool to search. RE2 has no negation, so this spells "without the letters search in a row". */}}
      model: {matches: '(?i)([^s]|s(s|e(s|a(s|r(s|cs))))*([^se]|e([^sa]|a([^sr]|r([^sc]|c[^sh])))))*(s(s|e(s|a(s|r(s|cs))))*(e(a(rc?)?)?)?)?', excludes: '(?i):online|@preset/|perplexity/'}
      {{- end}}
      {{- range split "max_tokens max_completion_tokens n seed stop frequency_penalty presence_penalty logit_bias logprobs reasoning_effort verbosity response_format prediction modalities audio functions function_call tools messages" " "}}
      {{.}}: {{template "free"}}
      {{- end}}
      tools.type: {one_of: [function, custom], optional: true}
      messages.audio: {{template "unset"}}
      {{- range split "messages.content messages.images" " "}}
      {{.}}: {{template "parts" $}}
      {{template "chat parts" .}}
      {{- end}}
  {{end}}

  {{define "client tools"}}
      {{.}}: {{template "free"}}
      {{.}}.type: {one_of: [function, custom, namespace, tool_search, local_shell, apply_patch, computer, computer_use_preview], optional: true}
      {{.}}.tools.type: {one_of: [function, custom], optional: true}
  {{end}}

  {{define "inline parts"}}
      {{template "part" .}}
      {{.}}.type: {one_of: [input_text, output_text, text, reasoning_text, refusal, encrypted_content, input_image, input_file, input_audio, computer_screenshot], optional: true}
      {{.}}.image_url: {{template "inline"}}
      {{.}}.file_data: {{template "bytes"}}
      {{.}}.file_id: {{template "unset"}}
      {{.}}.file_url: {{template "unset"}}
  {{end}}

  {{define "responses"}}
    new_members: {never: {{template "never"}}, types: [input.type, input.content.type, input.output.type]}
    {{template "inference" $}}
      model: {{if $.models}}{one_of: {{json $.models}}}{{else}}{content: true, excludes: '(?i):online|@preset/|perplexity/'}{{end}}
      {{- range split "instructions max_output_tokens max_tool_calls reasoning text include truncation context_management client_metadata access_programs input" " "}}
      {{.}}: {{template "free"}}
      {{- end}}
      background: {one_of: [false, null], optional: true}
      previous_response_id: {{template "unset"}}
      conversation: {{template "unset"}}
      prompt: {{template "unset"}}
      tool_choice.type: {one_of: [function, custom, allowed_tools, apply_patch, computer, computer_use_preview], optional: true}
      tool_choice.tools.type: {one_of: [function, custom], optional: true}
      input.type:
        one_of: [message, agent_message, reasoning, function_call, function_call_output, custom_tool_call, custom_tool_call_output,
          local_shell_call, local_shell_call_output, apply_patch_call, apply_patch_call_output, computer_call, computer_call_output,
          tool_search_call, tool_search_output, additional_tools, configuration_update, compaction, context_compaction, compaction_trigger]
        optional: true
      {{template "client tools" "tools"}}
      {{template "client tools" "input.tools"}}
      {{- range split "input.content input.output" " "}}
      {{.}}: {{template "parts" $}}
      {{template "inline parts" .}}
      {{- end}}
  {{end}}

operations:
  inference:
    description: Send prompts to {{or (join .models " or ") "any model"}}
    effect: read
    legs: [external_comm]
    grants: |
      {{- range split "responses responses/compact" " "}}
      - url: {{template "base" $}}/{{.}}
        {{template "responses" $}}
      {{- end}}
      - url: {{template "base" .}}/responses
        {{template "no websocket"}}
      {{- if eq .login "key"}}
      - url: {{template "base" .}}/chat/completions
        {{template "chat" .}}
      {{- end}}
  list_models:
    description: List the models
    effect: read
    legs: [external_comm]
    grants: |
      {{- range split "models models/*" " "}}
      - url: {{template "base" $}}/{{.}}
        methods: GET
        {{template "login" $}}
        params:
          client_version: {content: true, max_bytes: 200, optional: true}
      {{- end}}
  # Codex sends no prompt until it has read the account.
  read_account:
    description: Read the plan, usage and managed settings of the agent's own ChatGPT account
    effect: read
    legs: [external_comm]
    with_any: [inference]
    grants: |
      {{- if eq .login "own"}}{{range split "accounts/check usage config/bundle" " "}}
      - url: https://chatgpt.com/backend-api/wham/{{.}}
        methods: GET
        {{template "login" $}}
        params: {}
      {{- end}}{{end}}
  refresh_login:
    description: Refresh the agent's own ChatGPT login
    effect: read
    legs: [external_comm]
    with_any: [inference]
    grants: |
      {{- if eq .login "own"}}
      - url: https://auth.openai.com/oauth/token
        methods: POST
        credential: ""
        login: refresh
        params:
          grant_type: refresh_token
          refresh_token: {content: true, max_bytes: 8KB}
          client_id: {content: true, max_bytes: 100}
          refresh_reason: {content: true, max_bytes: 100, optional: true}
          scope: {content: true, max_bytes: 500, optional: true}
      {{- end}}
