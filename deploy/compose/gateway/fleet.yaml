# Each gateway of docker-compose.yml's fleet profile. gateway.yaml explains the rest.
store: postgres://pep@postgres/pep?sslmode=disable # the password is in PGPASSWORD
keys_dir: /var/lib/egress-pep-keys

listen:
  proxy: 0.0.0.0:3128
  dns: 0.0.0.0:53
  http: 0.0.0.0:80
  https: 0.0.0.0:443
  admin: 127.0.0.1:3129

missions:
  - {file: agent-b.yaml, source: 172.30.3.10}

upstream:
  ca_files: [/var/lib/mock/ca.pem]
  allow_private: [172.30.0.3]
  resolve:
    chat.example.com: 172.30.0.3
    docs.example.com: 172.30.0.3
    drop.attacker.example: 172.30.0.3
