version: 1
description: Gemini CLI
command: gemini
install: npm install -g @google/gemini-cli
interactive: {prompt: [--prompt-interactive, '${prompt}']}
headless: {prompt: [--prompt, '${prompt}']}
unattended: {args: [--approval-mode=yolo], unless: [--approval-mode, --yolo, -y]}
value_flags: [--model, -m, --approval-mode, --output-format, -o, --session-id, --worktree, -w]
list_flags: [--include-directories, --allowed-tools, --allowed-mcp-server-names, --extensions, -e, --policy]
no_prompt_flags: [--prompt, -p, --prompt-interactive, -i, --resume, -r, --list-sessions, --list-models, --acp, --help, -h, --version, -v]

user_dir: ${GEMINI_CLI_HOME:-~}/.gemini
hide: [~/.gemini]
links: {.gemini/commands: '${user_dir}/commands', .gemini/skills: '${user_dir}/skills', .gemini/agents: '${user_dir}/agents'}
instructions: {file: .gemini/GEMINI.md, from: '${user_dir}/GEMINI.md'}
env:
  GEMINI_CLI_HOME: ${home}
  GEMINI_CLI_TRUST_WORKSPACE: "true"
settings:
  - file: .gemini/settings.json
    from: ${user_dir}/settings.json
    inherit: [model, ui]
    set:
      security: {auth: {selectedType: gemini-api-key}}
      privacy: {usageStatisticsEnabled: false}
      general: {enableAutoUpdate: false, enableAutoUpdateNotification: false}
      # Otherwise it asks the provider to fetch a page, which the profile refuses.
      experimental: {directWebFetch: true}
  - file: .gemini/policies/egress-pep.toml
    # The provider runs the search, so the profile refuses it.
    set:
      rule: [{toolName: google_web_search, decision: deny, priority: 100}]

# Google's terms allow its login in Gemini CLI alone, so there is no own_login.
providers:
  - profile: gemini
    key_env: GEMINI_API_KEY
    base_url: {env: GOOGLE_GEMINI_BASE_URL, default: https://generativelanguage.googleapis.com}

quiet:
  - https://play.googleapis.com/log
