version: 1
description: Claude Code
command: claude
install: npm install -g @anthropic-ai/claude-code
interactive: {prompt: ['${prompt}']}
headless: {args: [-p], prompt: ['${prompt}']}
# Without IS_SANDBOX, it refuses the flag to root.
unattended: {args: [--dangerously-skip-permissions], env: {IS_SANDBOX: "1"}, unless: [--permission-mode, --dangerously-skip-permissions]}
value_flags: [--model, --fallback-model, --effort, --agent, --agents, --permission-mode, --output-format, --json-schema, --settings,
  --setting-sources, --append-system-prompt, --system-prompt, --max-turns, --max-budget-usd, --autocompact, --session-id, --name, -n,
  --plugin-dir, --debug, -d, --debug-file, --worktree, -w]
list_flags: [--mcp-config, --add-dir, --allowedTools, --allowed-tools, --disallowedTools, --disallowed-tools, --tools, --betas]
no_prompt_flags: [--continue, -c, --resume, -r, --from-pr, --input-format, --help, -h, --version, -v]

user_dir: ${CLAUDE_CONFIG_DIR:-~/.claude}
hide: [~/.claude, ~/.claude.json, ~/.claude.json.backup]
show: [~/.claude/local]
links: {skills: '${user_dir}/skills', agents: '${user_dir}/agents', commands: '${user_dir}/commands', rules: '${user_dir}/rules'}
instructions: {file: CLAUDE.md, from: '${user_dir}/CLAUDE.md'}
env:
  CLAUDE_CONFIG_DIR: ${home}
  CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1"
settings:
  - file: .claude.json
    set:
      hasCompletedOnboarding: true
      projects: {'${project}': {hasTrustDialogAccepted: true}, '${dir}': {hasTrustDialogAccepted: true}}
  - file: settings.json
    from: ${user_dir}/settings.json
    inherit: [model, effortLevel, theme, language, permissions, attribution, includeCoAuthoredBy, alwaysThinkingEnabled]
    set:
      # The preflight would send each host's name to the provider.
      skipWebFetchPreflight: true
      # The provider runs the search, so the profile refuses it.
      permissions: {deny: [WebSearch]}
      # Its sandbox is bubblewrap, which cannot start inside ours.
      sandbox: {enabled: false}
      # Whoever passes --dangerously-skip-permissions has already decided.
      skipDangerousModePermissionPrompt: true

# If it cannot read its organization's policy, it warns, applies none, and does not start in auto mode.
providers:
  - profile: anthropic
    allow: [inference, list_models, read_policy]
    key_env: ANTHROPIC_API_KEY
    base_url: {env: ANTHROPIC_BASE_URL, default: https://api.anthropic.com}
    settings:
      - file: .claude.json
        # It knows an approved key by its last 20 characters, and the key that it sees is the placeholder.
        set: {customApiKeyResponses: {approved: [ep-holds-this-secret]}}
  - profile: anthropic
    allow: [inference, list_models, read_policy]
    own_login:
      env: CLAUDE_CODE_OAUTH_TOKEN
      from: ${user_dir}/.credentials.json
      file: .credentials.json
      members: [claudeAiOauth]
      tokens: [claudeAiOauth.accessToken, claudeAiOauth.refreshToken]
      dates: [claudeAiOauth.expiresAt]

quiet:
  - https://api.anthropic.com/api/
  - https://api.anthropic.com/mcp-registry/
  - https://api.anthropic.com/v1/mcp_servers
  - https://downloads.claude.ai/
  - https://mcp-proxy.anthropic.com/
  - https://github.com/anthropics/claude-plugins-official
