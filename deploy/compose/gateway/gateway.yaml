# The gateway of docker-compose.yml. The addresses here and there must agree.
listen:
  proxy: 0.0.0.0:3128
  dns: 0.0.0.0:53
  http: 0.0.0.0:80
  https: 0.0.0.0:443
  admin: 127.0.0.1:3129 # the container's own loopback, which no agent can reach
advertise: gateway:3128
keys_dir: /var/lib/egress-pep-keys

missions:
  - {file: agent-a.yaml, source: 172.30.1.10}
  - {file: agent-b.yaml, source: 172.30.2.10}

credentials:
  chat: {hosts: [chat.example.com], env: CHAT_TOKEN}

# This points three names at the mock, the attacker's too, so that only the Missions
# stand in the way. Remove it together with the mock.
upstream:
  ca_files: [/var/lib/mock/ca.pem]
  allow_private: [172.30.0.3]
  resolve:
    chat.example.com: 172.30.0.3
    docs.example.com: 172.30.0.3
    drop.attacker.example: 172.30.0.3
