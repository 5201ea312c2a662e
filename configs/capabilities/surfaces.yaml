# What an agent can do by itself, whichever program provides it.
tools:
  - name: fs.read
    capabilities: [private_data]
  - name: fs.read_secret
    capabilities: [private_data]
  - name: fs.write
    capabilities: []
  - name: fs.delete
    capabilities: []
  - name: web.fetch
    capabilities: [untrusted_input, external_comm]
  - name: web.search
    capabilities: [untrusted_input, external_comm]
  - name: github.fetch_issue
    capabilities: [untrusted_input, external_comm]
  - name: github.fetch_pr
    capabilities: [untrusted_input, external_comm]
  - name: github.fetch_comment
    capabilities: [untrusted_input, external_comm]
  - name: github.post_comment
    capabilities: [external_comm]
  - name: github.post_pr
    capabilities: [external_comm]
  - name: github.post_issue
    capabilities: [external_comm]
  - name: git.read
    capabilities: [private_data]
  - name: git.commit
    capabilities: []
  - name: git.push
    capabilities: [external_comm]
  - name: shell.exec
    capabilities: [private_data, external_comm]
