# Read anything on the public web, and never be asked. That is safe only because
# the agent holds no private data: run it where it can see none.
version: 2
goal: Survey what has been published on a topic
expires_in: 4h
tools: []
grants:
  - name: web
    url: https://*
