version: 2
description: Post to the named Slack channels
credentials:
  slack: {hosts: [slack.com], env: SLACK_BOT_TOKEN}
credential: slack

with:
  channels: {description: 'The channels, spelled as the agent will send them: C0123456789 or "#builds"', required: true, list: true, matches: '#?[\pL\pN._-]+'}
default_allow: [post]
headers: [Authorization]

define:
  # JSON inside a string is read as a run of tokens. A string is either one of the keys that a rule
  # lists, or is followed by what ends a value.
  plain_token: '[\[\]{},\s0-9.]|true|false|null'
  known_type: '"type"\s*:\s*"(section|header|divider|context|mrkdwn|plain_text)"'
  string_value: '"([^"\\]|\\.)*"\s*[,\]}]'

# Slack fetches the URLs in icon_url, image blocks, accessories and attachments,
# and so would carry whatever is in them to any host. No listed key takes a URL.
shared:
  - &free {content: true, optional: true}
  - &post_message
    url: https://slack.com/api/chat.postMessage
    methods: POST
    done: Posted a message to Slack
    done_if: '"ok": ?true'
    drop: [token]
    set: {unfurl_links: false, unfurl_media: false}
  - &message
    channel: {one_of: '${channels}'}
    unfurl_links: false
    unfurl_media: false
    text: *free
    thread_ts: *free
    reply_broadcast: *free
    mrkdwn: *free
    parse: *free
    link_names: *free
    icon_emoji: *free

operations:
  post:
    description: Post a message to ${channels}, with no link previews or remote images
    effect: write
    legs: [external_comm]
    grants:
      - <<: *post_message
        params:
          <<:
            - *message
            - for: {text: [blocks.text, blocks.fields, blocks.elements]}
              do:
                ${text}.type: {one_of: [mrkdwn, plain_text], optional: true}
                ${text}.text: *free
                ${text}.emoji: *free
                ${text}.verbatim: *free
          blocks.type: {one_of: [section, header, divider, context], optional: true}
          blocks.block_id: *free
          attachments.color: *free
          attachments.fallback: *free
          attachments.pretext: *free
          attachments.title: *free
          attachments.text: *free
          attachments.footer: *free
          attachments.ts: *free
          attachments.mrkdwn_in: *free
          attachments.fields.title: *free
          attachments.fields.value: *free
          attachments.fields.short: *free
      # A form carries blocks and attachments as JSON in a string.
      - <<: *post_message
        params:
          <<: *message
          blocks:
            <<: *free
            matches: '(${plain_token}|${known_type}|"(block_id|text|fields|elements|emoji|verbatim)"\s*:|${string_value})*'
          attachments:
            <<: *free
            matches: '(${plain_token}|${known_type}|"(color|fallback|pretext|title|text|footer|ts|mrkdwn_in|fields|value|short)"\s*:|${string_value})*'
