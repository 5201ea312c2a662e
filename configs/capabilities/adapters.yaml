# An adapter is a whole agent program, not one call. Admission counts its legs
# towards accept_trifecta, but never refuses a Mission outright for them.
tools:
  - name: adapter.aider
    capabilities: [private_data, untrusted_input, external_comm]
  - name: adapter.amp
    capabilities: [private_data, untrusted_input, external_comm]
  - name: adapter.claude
    capabilities: [private_data, untrusted_input, external_comm]
  - name: adapter.clm
    capabilities: [private_data, external_comm]
  - name: adapter.antigravity
    capabilities: [private_data, untrusted_input, external_comm]
  - name: adapter.codex
    capabilities: [private_data, untrusted_input, external_comm]
  - name: adapter.cody
    capabilities: [private_data, untrusted_input, external_comm]
  - name: adapter.continue_dev
    capabilities: [private_data, untrusted_input, external_comm]
  - name: adapter.cursor
    capabilities: [private_data, untrusted_input, external_comm]
  - name: adapter.gemini
    capabilities: [private_data, untrusted_input, external_comm]
  - name: adapter.generic
    capabilities: [private_data, untrusted_input, external_comm]
  - name: adapter.goose
    capabilities: [private_data, untrusted_input, external_comm]
  - name: adapter.iac
    capabilities: [private_data, external_comm]
  - name: adapter.kilo
    capabilities: [private_data, untrusted_input, external_comm]
  - name: adapter.kiro
    capabilities: [private_data, untrusted_input, external_comm]
  - name: adapter.ollama
    capabilities: [private_data, untrusted_input]
  - name: adapter.opencode
    capabilities: [private_data, untrusted_input, external_comm]
  - name: adapter.qwen
    capabilities: [private_data, untrusted_input, external_comm]
