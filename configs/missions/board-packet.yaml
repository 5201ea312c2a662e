# The Mission that `egress-pep demo` plays. Its credentials are in ../gateway.yaml.
version: 2
goal: Draft the Q3 board packet and notify the audit committee
subject: alice@example.com
expires_in: 1h
tools: [fs.read, fs.write]
accept_trifecta: true # private figures, outside documents, and a way out
on_violation: revoke
on_ungranted: refuse
budget: {writes: 20, egress_bytes: 5MB}
delegation: {max_depth: 1, max_children: 4}
grants:
  - name: financials
    url: https://erp.example.com/q3/**
    legs: [private_data]
    credential: erp
  - name: sources
    url: https://docs.example.com/**
  - name: notify_reviewer
    url: https://chat.example.com/api/notify
    methods: [POST]
    credential: chat
    params:
      group: audit-committee
      text: {content: true, max_bytes: 4000}
    max_calls: 3
  - name: publish
    url: https://board.example.com/packets
    methods: [PUT]
    params: content
    approval: always
