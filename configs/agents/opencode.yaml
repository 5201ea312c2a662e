version: 1
description: opencode
command: opencode
install: npm install -g opencode-ai
interactive: {prompt: [--prompt, '${prompt}']}
headless: {args: [run], prompt: ['${prompt}']}
unattended:
  env: {OPENCODE_PERMISSION: '{"edit":"allow","bash":"allow","webfetch":"allow","external_directory":"allow","doom_loop":"allow"}'}
value_flags: [--model, -m, --agent, --log-level, --format, --title, --variant, --port, --hostname]
list_flags: [--file, -f]
no_prompt_flags: [--prompt, --continue, -c, --session, -s, --help, -h, --version, -v]

user_dir: ${XDG_CONFIG_HOME:-~/.config}/opencode
hide: [~/.config/opencode, ~/.local/share/opencode]
create: ['${user_dir}']
# Only XDG_DATA_HOME would move its logins and sessions, and that would move every other tool's data too.
mounts: {data: '${XDG_DATA_HOME:-~/.local/share}/opencode'}
links: {config/agents: '${user_dir}/agents', config/commands: '${user_dir}/commands', config/skills: '${user_dir}/skills'}
instructions: {file: config/AGENTS.md, from: '${user_dir}/AGENTS.md'}
env:
  OPENCODE_CONFIG_DIR: ${home}/config
  OPENCODE_DISABLE_AUTOUPDATE: "1"
  OPENCODE_DISABLE_LSP_DOWNLOAD: "1"
  OPENCODE_DISABLE_MODELS_FETCH: "1"
# The user's model is left out: if its provider is not the granted one, opencode fails with no cause.
settings:
  - file: config/opencode.json
    from: ${user_dir}/opencode.json
    inherit: [permission]
  - file: config/opencode.json
    from: ${user_dir}/opencode.jsonc
    inherit: [permission]
    set: {share: disabled}

# Without enabled_providers, it takes GitHub's placeholder for a Copilot login.
providers:
  - profile: anthropic
    key_env: ANTHROPIC_API_KEY
    base_url: {env: ANTHROPIC_BASE_URL, default: https://api.anthropic.com}
    env: {OPENCODE_CONFIG_CONTENT: '{"enabled_providers": ["anthropic"]}'}
    settings:
      - file: config/opencode.json
        set: {provider: {anthropic: {options: {baseURL: '${base_url}/v1'}}}}
  - profile: openai
    key_env: OPENAI_API_KEY
    base_url: {env: OPENAI_BASE_URL, default: https://api.openai.com/v1}
    env: {OPENCODE_CONFIG_CONTENT: '{"enabled_providers": ["openai", "ollama", "local"]}'}
    settings:
      - file: config/opencode.json
        set: {provider: {openai: {options: {baseURL: '${base_url}'}}}}
  - profile: gemini
    key_env: GOOGLE_GENERATIVE_AI_API_KEY
    base_url: {env: GOOGLE_GEMINI_BASE_URL, default: https://generativelanguage.googleapis.com}
    env: {OPENCODE_CONFIG_CONTENT: '{"enabled_providers": ["google"]}'}
    settings:
      - file: config/opencode.json
        set: {provider: {google: {options: {baseURL: '${base_url}/v1beta'}}}}
  - profile: openai
    env: {OPENCODE_CONFIG_CONTENT: '{"enabled_providers": ["openai"]}'}
    own_login:
      from: ${XDG_DATA_HOME:-~/.local/share}/opencode/auth.json
      file: data/auth.json
      members: [openai]
      tokens: [openai.access, openai.refresh]
      dates: [openai.expires]

quiet:
  - https://models.opencode.ai/
  - https://models.dev/
  - '*/@opencode-ai%2fplugin'
