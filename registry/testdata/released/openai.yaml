version: 1
description: Inference on OpenAI's Responses and Chat Completions APIs, with client-side tools and inline sources only
with:
  models: {description: The models that may be used (default any but those that search the web), list: true}
  token_budget: {description: The most tokens that responses may report in all, matches: '[1-9][0-9]{0,14}'}
  host: {description: The API's host, default: api.openai.com, matches: '[A-Za-z0-9.-]+(:[0-9]+)?'}
credentials:
  openai: {hosts: [api.openai.com], env: OPENAI_API_KEY}
credential: openai
default_allow: [inference, list_models]

# A top-level parameter that is not listed is refused: web_search_options and
# image among them. Inside content, the rules list the types of tool, item and
# part, at each place where the API takes one.
define: |
  {{define "free"}}{content: true, optional: true}{{end}}
  {{define "unset"}}{one_of: [null], optional: true}{{end}}
  {{define "inline"}}{prefix: 'data:', optional: true}{{end}}

  {{define "inference"}}
    methods: POST
    dotted_keys: true
    {{- if .token_budget}}
    token_budget: {{.token_budget}}
    {{- end}}
    params:
      {{- range split "temperature top_p top_logprobs metadata store user safety_identifier service_tier moderation prompt_cache_key prompt_cache_options prompt_cache_retention parallel_tool_calls tool_choice stream stream_options" " "}}
      {{.}}: {{template "free"}}
      {{- end}}
  {{end}}

  {{define "chat"}}
    {{template "inference" .}}
      {{- if .models}}
      model: {one_of: {{json .models}}}
      {{- else}}
      {{- /* A search model needs no tool to search. RE2 has no negation, so this spells "without the letters search in a row". */}}
      model: {matches: '(?i)([^s]|s(s|e(s|a(s|r(s|cs))))*([^se]|e([^sa]|a([^sr]|r([^sc]|c[^sh])))))*(s(s|e(s|a(s|r(s|cs))))*(e(a(rc?)?)?)?)?'}
      {{- end}}
      {{- range split "max_tokens max_completion_tokens n seed stop frequency_penalty presence_penalty logit_bias logprobs reasoning_effort verbosity response_format prediction modalities audio functions function_call tools messages messages.content" " "}}
      {{.}}: {{template "free"}}
      {{- end}}
      tools.type: {one_of: [function, custom], optional: true}
      messages.audio: {{template "unset"}}
      messages.content.type: {one_of: [text, refusal, image_url, input_audio, file], optional: true}
      messages.content.image_url.url: {{template "inline"}}
      messages.content.file.file_id: {{template "unset"}}
      messages.content.file.file_url: {{template "unset"}}
  {{end}}

  {{define "client tools"}}
      {{.}}: {{template "free"}}
      {{.}}.type: {one_of: [function, custom, namespace, tool_search, local_shell, apply_patch, computer, computer_use_preview], optional: true}
      {{.}}.tools.type: {one_of: [function, custom], optional: true}
  {{end}}

  {{define "inline parts"}}
      {{.}}: {{template "free"}}
      {{.}}.type: {one_of: [input_text, output_text, text, reasoning_text, refusal, encrypted_content, input_image, input_file, input_audio, computer_screenshot], optional: true}
      {{.}}.image_url: {{template "inline"}}
      {{.}}.file_id: {{template "unset"}}
      {{.}}.file_url: {{template "unset"}}
  {{end}}

operations:
  inference:
    description: Send prompts to {{or (join .models " or ") "any model"}}
    effect: read
    legs: [external_comm]
    grants: |
      {{- range split "responses responses/compact" " "}}
      - url: https://{{$.host}}/v1/{{.}}
        {{template "inference" $}}
          model: {{if $.models}}{one_of: {{json $.models}}}{{else}}{content: true}{{end}}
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
            matches: '(agent_)?message|reasoning|(function|custom_tool|local_shell|apply_patch|computer)_call(_output)?|tool_search_(call|output)|additional_tools|configuration_update|(context_)?compaction|compaction_trigger'
            optional: true
          {{template "client tools" "tools"}}
          {{template "client tools" "input.tools"}}
          {{template "inline parts" "input.content"}}
          {{template "inline parts" "input.output"}}
      {{- end}}
      - url: https://{{.host}}/v1/chat/completions
        {{template "chat" .}}
  list_models:
    description: List the models
    effect: read
    legs: [external_comm]
    grants: |
      {{- range split "models models/*" " "}}
      - url: https://{{$.host}}/v1/{{.}}
        methods: GET
        params:
          client_version: {content: true, max_bytes: 200, optional: true}
      {{- end}}
