version: 2
goal: Keep the audit committee informed
expires_in: 30d
accept_trifecta: true # the agent sees its own files, reads replies and can send
on_ungranted: refuse # an ungranted name does not even resolve
grants:
  - name: notify
    url: https://chat.example.com/api/notify
    methods: [POST]
    credential: chat
    params:
      group: audit-committee
      text: {content: true, max_bytes: 4000}
