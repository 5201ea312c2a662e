version: 2
description: Inference on Google's Gemini API, with function declarations and inline data only
credentials:
  gemini: {hosts: [generativelanguage.googleapis.com], env: [GEMINI_API_KEY, GOOGLE_API_KEY], header: X-Goog-Api-Key, format: '{secret}'}
credential: gemini

with:
  models: {description: 'The models that may be used, without models/ (default any)', list: true, matches: '[A-Za-z0-9][A-Za-z0-9._-]*'}
  token_budget: {description: The most tokens that responses may report in all, type: number, matches: '[1-9][0-9]{0,14}'}
  host: {description: The API's host, type: host, default: generativelanguage.googleapis.com, matches: '[A-Za-z0-9.-]+(:[0-9]+)?'}
  base_url:
    description: The same API elsewhere, up to but without /v1beta, as in GOOGLE_GEMINI_BASE_URL
    type: url
    matches: 'https?://([A-Za-z0-9.-]+|\[[0-9A-Fa-f:]+\])(:[0-9]+)?(/[A-Za-z0-9._~@+-]+)*/?'
default_allow: [inference, list_models]
headers: [X-Server-Timeout, Authorization, X-Goog-Api-Key]

define:
  api: {if: base_url, then: '${base_url}', else: 'https://${host}'}

refuse:
  - if: {all: [base_url, not: {host: generativelanguage.googleapis.com}]}
    problem: host and base_url both say where the API is
    remedy: keep base_url alone
  - if: {base_url: {matches: .*/v1beta}}
    problem: base_url ends before the API's version, as in Google's SDKs
    remedy: remove /v1beta

shared:
  - &free {content: true, optional: true}
  - &short {content: true, max_bytes: 200, optional: true}
  - &bytes {inline: true, content: true, optional: true}
  - &model
    if: models
    then:
      one_of: {for: {name: '${models}'}, do: ['${name}', 'models/${name}']}
      optional: true
    else: {matches: '(models/)?[A-Za-z0-9._-]+', optional: true}

  # The members of a GenerateContentRequest, whose names start with ${in}.
  # The API tells kinds of tool and part apart by their member's name, and takes each name in
  # camelCase and in snake_case. So contents, parts and tools have no rule of their own: only
  # the members that are listed below them pass, which leaves out fileData, googleSearch,
  # urlContext, codeExecution and whatever comes next. A rule holds for a list and for a single object alike.
  - &members
    ${in}model: *model
    ${in}contents.role: *free
    ${in}contents.parts.text: *free
    ${in}contents.parts.thought: *free
    ${in}contents.parts.thoughtSignature: *free
    ${in}contents.parts.thought_signature: *free
    ${in}contents.parts.functionCall: *free
    ${in}contents.parts.function_call: *free
    ${in}contents.parts.mediaResolution: *free
    ${in}contents.parts.media_resolution: *free
    ${in}contents.parts.videoMetadata: *free
    ${in}contents.parts.video_metadata: *free
    ${in}contents.parts.partMetadata: *free
    ${in}contents.parts.part_metadata: *free
    ${in}systemInstruction.role: *free
    ${in}system_instruction.role: *free
    ${in}systemInstruction.parts.text: *free
    ${in}system_instruction.parts.text: *free
    ${in}generationConfig: *free
    ${in}generation_config: *free
    ${in}safetySettings: *free
    ${in}safety_settings: *free
    ${in}serviceTier: *free
    ${in}service_tier: *free
    ${in}tools.functionDeclarations: *free
    ${in}tools.function_declarations: *free
    ${in}toolConfig.functionCallingConfig: *free
    ${in}toolConfig.function_calling_config: *free
    ${in}tool_config.functionCallingConfig: *free
    ${in}tool_config.function_calling_config: *free
    <<:
      - for: {response: [functionResponse, function_response]}
        do:
          ${in}contents.parts.${response}.id: *free
          ${in}contents.parts.${response}.name: *free
          ${in}contents.parts.${response}.response: *free
          ${in}contents.parts.${response}.scheduling: *free
          ${in}contents.parts.${response}.willContinue: *free
          ${in}contents.parts.${response}.will_continue: *free
      - for:
          part: [parts, parts.functionResponse.parts, parts.function_response.parts]
          blob: [inlineData, inline_data]
        do:
          ${in}contents.${part}.${blob}: *free
          ${in}contents.${part}.${blob}.data: *bytes

  - &request
    methods: POST
    dotted_keys: true
    refusals: [{at: '*', body: '{"error": {"message": "{detail}"}}'}]
    new_members:
      never: '.*(cached|mcp|search|retrieval|grounding|url|webhook|callback|upload|codeexec|filedata|fileuri|apikey|accesstoken|oauthtoken|generatecontentrequest).*|files?|key|store|background|models?|prompt|input|instances'
    # Counting tokens spends none.
    counts_tokens: {if: {not: {method: countTokens}}, then: true}
    token_budget: {if: {all: [token_budget, not: {method: countTokens}]}, then: '${token_budget}'}
    params:
      alt: {one_of: [sse, json], in: query, optional: true}
      $alt: {matches: '(sse|json)(;enum-encoding=int)?', in: query, optional: true}
      <<:
        for:
          # The members are at the top. countTokens also takes them inside a request of their own.
          in: ['', {if: {method: countTokens}, then: [generateContentRequest., generate_content_request.]}]
        do: *members

operations:
  inference:
    description:
      if: models
      then: Send prompts to ${models}, and count their tokens
      else: Send prompts to any model, and count their tokens
    effect: read
    legs: [external_comm]
    grants:
      for: {version: [v1beta, v1], method: [generateContent, streamGenerateContent, countTokens]}
      do:
        if: models
        then:
          for: {model: '${models}'}
          do:
            <<: *request
            url: ${api}/${version}/models/${model}:${method}
        else:
          <<: *request
          url: ${api}/${version}/models/*
          path: .*/${version}/models/[A-Za-z0-9._-]+:${method}

  list_models:
    description: List the models
    effect: read
    legs: [external_comm]
    grants:
      for: {version: [v1beta, v1], endpoint: [models, models/*]}
      do:
        url: ${api}/${version}/${endpoint}
        path: .*/models(/[A-Za-z0-9._-]+)?
        methods: GET
        params:
          pageSize: *short
          page_size: *short
          pageToken: *short
          page_token: *short
          $alt: {matches: 'json(;enum-encoding=int)?', optional: true}
