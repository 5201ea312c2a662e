# A gateway's config, with the defaults spelled out. Every key is optional.
# Name the file with --config or EGRESS_PEP_CONFIG. Paths start at its directory.
version: 1

# What `serve` listens on. "" is off.
listen:
  proxy: 127.0.0.1:3128
  admin: 127.0.0.1:3129 # the admin API, metrics and health
  dns: ""
  http: "" # for clients that ignore proxy variables
  https: ""
  # allow_from: [172.30.0.0/24] # where agents may come from; by default, anywhere
# admin: {cert_file: admin.pem, key_file: admin.key} # TLS, which listen.admin needs beyond loopback
advertise: "" # the proxy as sandboxes see it, such as gateway:3128
dns:
  answer: "" # what granted names resolve to; by default, the address that was asked

store: "" # by default, SQLite in the state directory; a postgres:// URL for a fleet
lease: 2s # how long the gateway decides without hearing from its store
keys_dir: "" # by default, keys/ in the state directory
capabilities_dir: "" # your own rows for the capability matrix
profiles_dir: "" # your own service profiles
agents_dir: "" # your own agent presets

upstream:
  ca_files: [] # trusted beside the system's roots
  resolver: "" # by default, the system's
  resolve: {} # name: address, or name: address:port
  proxy: "" # a corporate proxy, such as http://proxy.example.com:3128
  allow_private: [] # ranges that a grant for an exact host may reach

# Missions refer to these by name. The two here serve missions/board-packet.yaml.
credentials:
  chat:
    hosts: [chat.example.com]
    env: CHAT_TOKEN
  erp:
    type: basic
    username: board-packet
    hosts: [erp.example.com]
    env: ERP_PASSWORD

missions: [] # created once by serve: {file: agent.yaml, source: 172.30.1.10}, or with token_file

approvals:
  wait: 90s # how long a request is held for a person
  notify: "" # a webhook's URL, or a command

# A Mission shares these with its whole family; total_ ones are for the process.
# Those in comments follow other keys unless they are set. See docs/reference/limits.md.
limits:
  connections: 2048
  requests: 2048 # under way
  # upstream_connections: 4096
  pending_connections: 1024 # from one address, before they show a Mission
  # total_pending_connections: 4096
  large_heads: 64
  requests_per_second: 1000
  queries_per_second: 2000
  certificates_per_second: 50
  children_per_minute: 300
  log_bytes_per_hour: 1GiB
  body_bytes: 1GiB
  parsed_body_bytes: 32MiB
  # spool_bytes: 4GiB
  # total_spool_bytes: 16GiB
  spool_memory_bytes: 64MiB
  # total_spool_memory_bytes: 256MiB
  parse_memory_bytes: 256MiB
  # total_parse_memory_bytes: 512MiB
  disk_reserve_bytes: 256MiB
  inflation_ratio: 200
  body_wait: 2m # for each 64 KiB of a request's body
  idle: 30m # how long an exchange may go without a byte
  shutdown: 10s

security:
  lethal_trifecta_enforcement: enforce
