version: 1
description: Post to the named Slack channels
with:
  channels: {description: 'The channels, spelled as the agent will send them: C0123456789 or "#builds"', required: true, list: true, matches: '#?[\pL\pN._-]+'}
credentials:
  slack: {hosts: [slack.com], env: SLACK_BOT_TOKEN}
credential: slack
default_allow: [post]

# Slack fetches the URLs in icon_url, image blocks, accessories and attachments,
# and so would carry whatever is in them to any host. No listed key takes a URL.
define: |
  {{define "free"}}{content: true, optional: true}{{end}}
  {{define "message"}}
  - url: https://slack.com/api/chat.postMessage
    methods: POST
    drop: [token]
    set: {unfurl_links: false, unfurl_media: false}
    params:
      channel: {one_of: {{json .channels}}}
      unfurl_links: false
      unfurl_media: false
      {{- range split "text thread_ts reply_broadcast mrkdwn parse link_names icon_emoji" " "}}
      {{.}}: {{template "free"}}
      {{- end}}
  {{end}}

  {{/* JSON inside a string, as a run of tokens: a string is either one of the given keys, or is followed by what ends a value. */}}
  {{define "encoded"}}{content: true, optional: true, matches: '([\[\]{},\s0-9.]|true|false|null|"type"\s*:\s*"(section|header|divider|context|mrkdwn|plain_text)"|"({{.}})"\s*:|"([^"\\]|\\.)*"\s*[,\]}])*'}{{end}}

operations:
  post:
    description: Post a message to {{join .channels " or "}}, with no link previews or remote images
    effect: write
    legs: [external_comm]
    grants: |
      {{template "message" .}}
          blocks.type: {one_of: [section, header, divider, context], optional: true}
          blocks.block_id: {{template "free"}}
          {{- range split "text fields elements" " "}}
          blocks.{{.}}.type: {one_of: [mrkdwn, plain_text], optional: true}
          blocks.{{.}}.text: {{template "free"}}
          blocks.{{.}}.emoji: {{template "free"}}
          blocks.{{.}}.verbatim: {{template "free"}}
          {{- end}}
          {{- range split "color fallback pretext title text footer ts mrkdwn_in fields.title fields.value fields.short" " "}}
          attachments.{{.}}: {{template "free"}}
          {{- end}}
      # A form carries blocks and attachments as JSON in a string.
      {{template "message" .}}
          blocks: {{template "encoded" "block_id|text|fields|elements|emoji|verbatim"}}
          attachments: {{template "encoded" "color|fallback|pretext|title|text|footer|ts|mrkdwn_in|fields|value|short"}}
