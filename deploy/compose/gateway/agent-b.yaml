version: 2
goal: Read the documentation
expires_in: 30d
accept_trifecta: true # the agent sees its own files, reads pages and chooses their URLs
on_ungranted: refuse # an ungranted name does not even resolve
grants:
  - name: docs
    url: https://docs.example.com/**
