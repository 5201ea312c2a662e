version: 2
description: Inference on OpenAI's Responses and Chat Completions APIs, with client-side tools and inline sources only
credentials:
  openai: {hosts: [api.openai.com], env: OPENAI_API_KEY}
credential: openai

with:
  models: {description: The models that may be used (default any but those that search the web), list: true}
  token_budget: {description: The most tokens that responses may report in all, type: number, matches: '[1-9][0-9]{0,14}'}
  host: {description: The API's host, type: host, default: api.openai.com, matches: '[A-Za-z0-9.-]+(:[0-9]+)?'}
  base_url:
    description: The same API elsewhere, with its /v1, as in OPENAI_BASE_URL
    type: url
    matches: 'https?://([A-Za-z0-9.-]+|\[[0-9A-Fa-f:]+\])(:[0-9]+)?(/[A-Za-z0-9._~@+-]+)*/?'
  login: {description: 'key, or own for the agent''s subscription under egress-pep agent', default: key, matches: 'key|own'}
default_allow: [inference, list_models]
# OpenAI-Organization and OpenAI-Project are left out: they would let the agent choose whose logs get the prompt.
headers:
  [OpenAI-Beta, X-OpenAI-*, X-OAI-*, X-Codex-*, X-ResponsesAPI-*, Originator, Version, Session-Id, Thread-Id, Conversation-Id,
   X-Client-Request-Id, X-Session-*, ChatGPT-Account-Id, Authorization, Api-Key]

define:
  api:
    if: {login: own}
    then: https://chatgpt.com/backend-api/codex
    else: {if: base_url, then: '${base_url}', else: 'https://${host}/v1'}
  elsewhere: {if: {any: [base_url, not: {host: api.openai.com}]}, then: true, else: false}
  # The model names by which a router, behind base_url, searches the web.
  routed_search: '(?i):online|@preset/|perplexity/'
  # A search model needs no tool to search. RE2 has no negation, so this spells "without the letters search in a row".
  without_search: '(?i)([^s]|s(s|e(s|a(s|r(s|cs))))*([^se]|e([^sa]|a([^sr]|r([^sc]|c[^sh])))))*(s(s|e(s|a(s|r(s|cs))))*(e(a(rc?)?)?)?)?'
  never: '.*(mcp|container|thread|web|search|fetch|url|callback|upload|fileid|vectorstore|skill|plugin|connector|codeinterpreter|imagegeneration|itemreference|previousresponse|conversation|apikey|apibase|extrabody|extraheaders).*|files?|images?|background|models|fallbacks|preset|prompt|input|messages|datasources|shellcall(output)?'
  error: '{"error": {"type": "invalid_request_error", "message": "{detail}"}}'

refuse:
  - if: {all: [login: own, elsewhere]}
    problem: a subscription's login goes to OpenAI alone
    remedy: remove base_url and host, or use a key
  - if: {all: [base_url, not: {host: api.openai.com}]}
    problem: host and base_url both say where the API is
    remedy: keep base_url alone

# A top-level parameter that is not listed is refused: web_search_options and image among them.
# Inside content, the rules list the types of tool, item and part, at each place where the API takes one.
shared:
  - &free {content: true, optional: true}
  - &unset {one_of: [null], optional: true}
  - &data_url {prefix: 'data:', optional: true}
  - &bytes {inline: true, content: true, optional: true}
  - &login
    if: {login: own}
    then: {credential: "", login: bearer}

  # What both APIs have.
  - &request
    <<: *login
    methods: POST
    dotted_keys: true
    refusals: [{at: '*', body: '${error}'}]
    counts_tokens: true
    token_budget: {if: token_budget, then: '${token_budget}'}
  - &common_params
    temperature: *free
    top_p: *free
    top_logprobs: *free
    metadata: *free
    store: *free
    user: *free
    safety_identifier: *free
    service_tier: *free
    moderation: *free
    prompt_cache_key: *free
    prompt_cache_options: *free
    prompt_cache_retention: *free
    parallel_tool_calls: *free
    tool_choice: *free
    stream: *free
    stream_options: *free
  - &common_part
    # OpenAI adds members to parts, and fetches from none but those that have rules here.
    # Other servers fetch URLs from members of their own, so there the list is closed.
    ${part}: {<<: *free, closed: {if: elsewhere, then: true}}
    ${part}.text: *free
    ${part}.refusal: *free
    ${part}.annotations: *free
    ${part}.logprobs: *free
    ${part}.encrypted_content: *free
    ${part}.detail: *free
    ${part}.filename: *free
    ${part}.prompt_cache_breakpoint: *free
    ${part}.cache_control: *free
    ${part}.input_audio.format: *free
    ${part}.input_audio.data: *bytes
    ${part}.audio_url: *data_url
    ${part}.video_url: *unset

  - &responses_params
    model:
      if: models
      then: {one_of: '${models}'}
      else: {content: true, excludes: '${routed_search}'}
    instructions: *free
    max_output_tokens: *free
    max_tool_calls: *free
    reasoning: *free
    text: *free
    include: *free
    truncation: *free
    context_management: *free
    client_metadata: *free
    access_programs: *free
    background: {one_of: [false, null], optional: true}
    previous_response_id: *unset
    conversation: *unset
    prompt: *unset
    tool_choice.type: {one_of: [function, custom, allowed_tools, apply_patch, computer, computer_use_preview], optional: true}
    tool_choice.tools.type: {one_of: [function, custom], optional: true}
    input: *free
    input.type:
      one_of: [message, agent_message, reasoning, function_call, function_call_output, custom_tool_call, custom_tool_call_output,
        local_shell_call, local_shell_call_output, apply_patch_call, apply_patch_call_output, computer_call, computer_call_output,
        tool_search_call, tool_search_output, additional_tools, configuration_update, compaction, context_compaction, compaction_trigger]
      optional: true
    <<:
      - *common_params
      - for: {tools: [tools, input.tools]}
        do:
          ${tools}: *free
          ${tools}.type: {one_of: [function, custom, namespace, tool_search, local_shell, apply_patch, computer, computer_use_preview], optional: true}
          ${tools}.tools.type: {one_of: [function, custom], optional: true}
      - for: {part: [input.content, input.output]}
        do:
          <<: *common_part
          ${part}.type:
            one_of: [input_text, output_text, text, reasoning_text, refusal, encrypted_content, input_image, input_file, input_audio, computer_screenshot]
            optional: true
          ${part}.image_url: *data_url
          ${part}.file_data: *bytes
          ${part}.file_id: *unset
          ${part}.file_url: *unset

  - &chat_params
    model:
      if: models
      then: {one_of: '${models}'}
      else: {matches: '${without_search}', excludes: '${routed_search}'}
    max_tokens: *free
    max_completion_tokens: *free
    n: *free
    seed: *free
    stop: *free
    frequency_penalty: *free
    presence_penalty: *free
    logit_bias: *free
    logprobs: *free
    reasoning_effort: *free
    verbosity: *free
    response_format: *free
    prediction: *free
    modalities: *free
    audio: *free
    functions: *free
    function_call: *free
    tools: *free
    tools.type: {one_of: [function, custom], optional: true}
    messages: *free
    messages.audio: *unset
    <<:
      - *common_params
      - for: {part: [messages.content, messages.images]}
        do:
          <<: *common_part
          ${part}.type: {one_of: [text, refusal, image_url, input_audio, file], optional: true}
          ${part}.image_url.url: *data_url
          ${part}.image_url.detail: *free
          ${part}.file.filename: *free
          ${part}.file.file_data: *bytes
          ${part}.file.file_id: *unset
          ${part}.file.file_url: *unset

operations:
  inference:
    description: {if: models, then: 'Send prompts to ${models}', else: Send prompts to any model}
    effect: read
    legs: [external_comm]
    grants:
      - for: {endpoint: [responses, responses/compact]}
        do:
          <<: *request
          url: ${api}/${endpoint}
          params: *responses_params
          new_members: {never: '${never}', types: [input.type, input.content.type, input.output.type]}
      # Codex tries a WebSocket first, and turns to HTTP at once only after this status.
      - url: ${api}/responses
        methods: WEBSOCKET
        refusals: [{status: 426, body: '${error}'}]
      - if: {login: key}
        then:
          <<: *request
          url: ${api}/chat/completions
          params: *chat_params
          new_members: {never: '${never}', types: [messages.content.type]}

  list_models:
    description: List the models
    effect: read
    legs: [external_comm]
    grants:
      for: {endpoint: [models, models/*]}
      do:
        <<: *login
        url: ${api}/${endpoint}
        methods: GET
        params:
          client_version: {content: true, max_bytes: 200, optional: true}

  # Codex sends no prompt until it has read the account.
  read_account:
    description: Read the plan, usage and managed settings of the agent's own ChatGPT account
    effect: read
    legs: [external_comm]
    with_any: [inference]
    grants:
      if: {login: own}
      then:
        - {<<: *login, url: 'https://chatgpt.com/backend-api/wham/accounts/check', methods: GET, params: {}}
        - {<<: *login, url: 'https://chatgpt.com/backend-api/wham/usage', methods: GET, params: {}}
        - {<<: *login, url: 'https://chatgpt.com/backend-api/wham/config/bundle', methods: GET, params: {}}

  refresh_login:
    description: Refresh the agent's own ChatGPT login
    effect: read
    legs: [external_comm]
    with_any: [inference]
    grants:
      if: {login: own}
      then:
        url: https://auth.openai.com/oauth/token
        methods: POST
        credential: ""
        login: refresh
        params:
          grant_type: refresh_token
          refresh_token: {content: true, max_bytes: 8KB}
          client_id: {content: true, max_bytes: 100}
          refresh_reason: {content: true, max_bytes: 100, optional: true}
          scope: {content: true, max_bytes: 500, optional: true}
