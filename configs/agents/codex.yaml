version: 1
description: Codex CLI
command: codex
install: npm install -g @openai/codex
interactive: {prompt: ['${prompt}']}
headless: {args: [exec], prompt: ['${prompt}']}
unattended: {args: [--config, approval_policy=never], unless: [--ask-for-approval, -a, --full-auto, --dangerously-bypass-approvals-and-sandbox, --yolo]}
value_flags: [--config, -c, --model, -m, --profile, -p, --sandbox, -s, --ask-for-approval, -a, --cd, -C, --add-dir,
  --enable, --disable, --color, --output-last-message, -o, --output-schema]
list_flags: [--image, -i]
no_prompt_flags: [--help, -h, --version, -V]

user_dir: ${CODEX_HOME:-~/.codex}
hide: [~/.codex]
show: ['${user_dir}/packages']
# It writes its built-in skills to that folder, so the user's go below it.
links: {skills/user: '${user_dir}/skills', prompts: '${user_dir}/prompts', rules: '${user_dir}/rules'}
instructions: {file: AGENTS.md, from: '${user_dir}/AGENTS.md'}
env:
  CODEX_HOME: ${home}
settings:
  - file: config.toml
    from: ${user_dir}/config.toml
    inherit: [model, model_reasoning_effort, model_reasoning_summary, model_verbosity, approval_policy, personality]
    set:
      # Its sandbox is bubblewrap, which cannot start inside ours.
      sandbox_mode: danger-full-access
      # The provider runs the search, so the profile refuses it.
      web_search: disabled
      check_for_update_on_startup: false
      cli_auth_credentials_store: file
      # Its background server would end with the sandbox, and leave a copy of Codex in each kept home.
      features: {daemon_auto_start: false}
      analytics: {enabled: false}
      projects: {'${project}': {trust_level: trusted}, '${dir}': {trust_level: trusted}}

providers:
  - profile: openai
    key_env: OPENAI_API_KEY
    base_url: {env: OPENAI_BASE_URL, default: https://api.openai.com/v1}
    settings:
      - file: config.toml
        # The built-in provider takes no key from a variable. This one has its name, on which compaction by the server depends.
        set:
          model_provider: egress-pep
          model_providers:
            egress-pep: {name: OpenAI, base_url: '${base_url}', env_key: OPENAI_API_KEY, supports_websockets: false}
  - profile: openai
    own_login:
      from: ${user_dir}/auth.json
      file: auth.json
      members: [auth_mode, tokens, last_refresh]
      tokens: [tokens.access_token, tokens.refresh_token, tokens.id_token]
      dates: [last_refresh]
    settings:
      - file: config.toml
        # A compressed body cannot be judged, and hosted apps act on other services.
        set: {features: {enable_request_compression: false, apps: false}}

quiet:
  - https://chatgpt.com/backend-api/
  - https://ab.chatgpt.com/
  - https://github.com/openai/plugins
  - https://api.github.com/repos/openai/
  - https://raw.githubusercontent.com/openai/
