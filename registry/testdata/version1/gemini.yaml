version: 1
description: Inference on Google's Gemini API, with function declarations and inline data only
with:
  models: {description: 'The models that may be used, without models/ (default any)', list: true, matches: '[A-Za-z0-9][A-Za-z0-9._-]*'}
  token_budget: {description: The most tokens that responses may report in all, matches: '[1-9][0-9]{0,14}'}
  host: {description: The API's host, default: generativelanguage.googleapis.com, matches: '[A-Za-z0-9.-]+(:[0-9]+)?'}
  base_url:
    description: The same API elsewhere, up to but without /v1beta, as in GOOGLE_GEMINI_BASE_URL
    matches: 'https?://([A-Za-z0-9.-]+|\[[0-9A-Fa-f:]+\])(:[0-9]+)?(/[A-Za-z0-9._~@+-]+)*/?'
credentials:
  gemini: {hosts: [generativelanguage.googleapis.com], env: [GEMINI_API_KEY, GOOGLE_API_KEY], header: X-Goog-Api-Key, format: '{secret}'}
credential: gemini
default_allow: [inference, list_models]

# The API tells kinds of tool and part apart by their member's name, and takes each name in
# camelCase and in snake_case. So contents, parts and tools have no rule of their own: only
# the members that are listed below them pass, which leaves out fileData, googleSearch,
# urlContext, codeExecution and whatever comes next. A rule holds for a list and for a single object alike.
define: |
  {{define "free"}}{content: true, optional: true}{{end}}

  {{define "base"}}
    {{- if not .base_url}}https://{{.host}}
    {{- else if ne .host "generativelanguage.googleapis.com"}}{{fail "host and base_url both say where the API is; keep base_url alone"}}
    {{- else if hasSuffix (trimSuffix .base_url "/") "/v1beta"}}{{fail "base_url ends before the API's version, as in Google's SDKs; remove /v1beta"}}
    {{- else}}{{trimSuffix .base_url "/"}}{{end}}
  {{- end}}

  {{define "model"}}
    {{- if .models}}{one_of: [{{range .models}}{{json .}}, {{json (print "models/" .)}}, {{end}}], optional: true}
    {{- else}}{matches: '(models/)?[A-Za-z0-9._-]+', optional: true}{{end}}
  {{- end}}

  {{define "content"}}
      {{.}}.role: {{template "free"}}
      {{- range split "text thought thoughtSignature thought_signature inlineData inline_data functionCall function_call mediaResolution media_resolution videoMetadata video_metadata partMetadata part_metadata" " "}}
      {{$}}.parts.{{.}}: {{template "free"}}
      {{- end}}
      {{- range split "inlineData inline_data" " "}}
      {{$}}.parts.{{.}}.data: {inline: true, content: true, optional: true}
      {{$}}.parts.functionResponse.parts.{{.}}.data: {inline: true, content: true, optional: true}
      {{$}}.parts.function_response.parts.{{.}}.data: {inline: true, content: true, optional: true}
      {{- end}}
      {{- range $result := split "functionResponse function_response" " "}}
      {{- range split "id name response scheduling willContinue will_continue parts.inlineData parts.inline_data" " "}}
      {{$}}.parts.{{$result}}.{{.}}: {{template "free"}}
      {{- end}}
      {{- end}}
  {{- end}}

  {{/* The members of a GenerateContentRequest but its model, under a prefix. */}}
  {{define "members"}}
      {{- template "content" (print . "contents")}}
      {{- range split "systemInstruction system_instruction" " "}}
      {{$}}{{.}}.role: {{template "free"}}
      {{$}}{{.}}.parts.text: {{template "free"}}
      {{- end}}
      {{- range split "generationConfig generation_config safetySettings safety_settings serviceTier service_tier tools.functionDeclarations tools.function_declarations toolConfig.functionCallingConfig toolConfig.function_calling_config tool_config.functionCallingConfig tool_config.function_calling_config" " "}}
      {{$}}{{.}}: {{template "free"}}
      {{- end}}
  {{- end}}

  {{define "request"}}
    methods: POST
    dotted_keys: true
    refusals: [{at: '*', body: '{"error": {"message": "{detail}"}}'}]
    new_members:
      never: '.*(cached|mcp|search|retrieval|grounding|url|webhook|callback|upload|codeexec|filedata|fileuri|apikey|accesstoken|oauthtoken|generatecontentrequest).*|files?|key|store|background|models?|prompt|input|instances'
    params:
      alt: {one_of: [sse, json], optional: true}
      $alt: {matches: '(sse|json)(;enum-encoding=int)?', optional: true}
      model: {{template "model" .}}
      {{- template "members" ""}}
  {{- end}}

  {{define "generate"}}
    {{- if .token_budget}}
    token_budget: {{.token_budget}}
    {{- end}}
    {{- template "request" .}}
  {{- end}}

  {{define "count"}}
    {{- template "request" .}}
      {{- range split "generateContentRequest. generate_content_request." " "}}
      {{.}}model: {{template "model" $}}
      {{- template "members" .}}
      {{- end}}
  {{- end}}

operations:
  inference:
    description: Send prompts to {{or (join .models " or ") "any model"}}, and count their tokens
    effect: read
    legs: [external_comm]
    grants: |
      {{- range $version := split "v1beta v1" " "}}
      {{- range $method := split "generateContent streamGenerateContent countTokens" " "}}
      {{- range $model := or $.models (split "*" " ")}}
      {{- if $.models}}
      - url: {{template "base" $}}/{{$version}}/models/{{$model}}:{{$method}}
      {{- else}}
      - url: {{template "base" $}}/{{$version}}/models/*
        path: '.*/{{$version}}/models/[A-Za-z0-9._-]+:{{$method}}'
      {{- end}}
        {{- if eq $method "countTokens"}}{{template "count" $}}{{else}}{{template "generate" $}}{{end}}
      {{- end}}
      {{- end}}
      {{- end}}
  list_models:
    description: List the models
    effect: read
    legs: [external_comm]
    grants: |
      {{- range split "v1beta/models v1beta/models/* v1/models v1/models/*" " "}}
      - url: {{template "base" $}}/{{.}}
        path: '.*/models(/[A-Za-z0-9._-]+)?'
        methods: GET
        params:
          {{- range split "pageSize page_size pageToken page_token" " "}}
          {{.}}: {content: true, max_bytes: 200, optional: true}
          {{- end}}
          $alt: {matches: 'json(;enum-encoding=int)?', optional: true}
      {{- end}}
