# A gateway with two confined agents behind it, and a mock of the outside world.
# docs/guides/compose-kubernetes.md explains it, and how to put your own agent in.

x-locked: &locked
  read_only: true
  cap_drop: [ALL] # without NET_RAW and NET_ADMIN, an address identifies a container
  security_opt: ["no-new-privileges:true"]

x-build: &build
  context: .
  args:
    GO_IMAGE: ${GO_IMAGE:-golang:1.26}
    BASE_IMAGE: ${BASE_IMAGE:-scratch}

x-gateway: &gateway
  <<: *locked
  build: *build
  restart: on-failure
  stop_grace_period: 15s
  sysctls:
    net.ipv4.ip_unprivileged_port_start: 0 # DNS and HTTPS without a capability
    net.ipv4.ip_forward: 0 # it is on several networks, and must route between none

x-fleet-gateway: &fleet-gateway
  <<: *gateway
  profiles: [fleet]
  environment:
    EGRESS_PEP_CONFIG: /etc/egress-pep/fleet.yaml
    PGPASSWORD: ${POSTGRES_PASSWORD:-example-store-password}
  depends_on:
    ca: {condition: service_completed_successfully}
    mock: {condition: service_healthy}
    postgres: {condition: service_healthy}

x-agent: &agent
  <<: *locked
  image: ${AGENT_IMAGE:-buildpack-deps:bookworm-curl}
  command: [sh, /agents/agent.sh]
  user: "1000:1000"
  init: true
  tmpfs: [/tmp]
  dns_search: ["."]
  volumes:
    - ca:/etc/egress-pep-ca:ro
    - ./deploy/compose/agents:/agents:ro

x-trust: &trust
  SSL_CERT_FILE: &bundle /etc/egress-pep-ca/bundle.pem
  CURL_CA_BUNDLE: *bundle
  GIT_SSL_CAINFO: *bundle
  REQUESTS_CA_BUNDLE: *bundle
  PIP_CERT: *bundle
  NODE_EXTRA_CA_CERTS: *bundle
  CARGO_HTTP_CAINFO: *bundle
  AWS_CA_BUNDLE: *bundle
  DENO_CERT: *bundle

x-confined: &confined
  internal: true
  driver_opts:
    # Otherwise the host has an address on the bridge, and its servers answer there.
    com.docker.network.bridge.inhibit_ipv4: "true"

services:
  gateway:
    <<: *gateway
    environment:
      EGRESS_PEP_CONFIG: /etc/egress-pep/gateway.yaml
      CHAT_TOKEN: ${CHAT_TOKEN:-example-chat-token}
    volumes:
      - ./deploy/compose/gateway:/etc/egress-pep:ro
      - state:/var/lib/egress-pep
      - keys:/var/lib/egress-pep-keys
      - mock:/var/lib/mock:ro
    networks:
      outbound: {ipv4_address: 172.30.0.2}
      agent-a: {ipv4_address: 172.30.1.2}
      agent-b: {ipv4_address: 172.30.2.2}
    depends_on:
      ca: {condition: service_completed_successfully}
      mock: {condition: service_healthy}

  # Copies the CA's certificate to a volume of its own, so that no agent mounts the keys.
  ca:
    <<: *locked
    build: *build
    command: [ca, --bundle, --output, /var/lib/egress-pep-ca/bundle.pem]
    environment:
      EGRESS_PEP_CONFIG: /etc/egress-pep/gateway.yaml
    healthcheck: {disable: true}
    network_mode: none
    volumes:
      - ./deploy/compose/gateway:/etc/egress-pep:ro
      - keys:/var/lib/egress-pep-keys
      - ca:/var/lib/egress-pep-ca
      - mock:/var/lib/mock:ro
    depends_on:
      mock: {condition: service_healthy}

  # Is told of the proxy.
  agent-a:
    <<: *agent
    environment:
      <<: *trust
      HTTPS_PROXY: &proxy http://gateway:3128
      https_proxy: *proxy
      HTTP_PROXY: *proxy
      http_proxy: *proxy
      NO_PROXY: localhost,127.0.0.1
      no_proxy: localhost,127.0.0.1
      NODE_USE_ENV_PROXY: "1"
    dns: [172.30.1.2]
    networks:
      agent-a: {ipv4_address: 172.30.1.10}
    depends_on:
      gateway: {condition: service_healthy}

  # Knows of no proxy: the names that it is granted resolve to the gateway.
  agent-b:
    <<: *agent
    environment: *trust
    dns: [172.30.2.2]
    networks:
      agent-b: {ipv4_address: 172.30.2.10}
    depends_on:
      gateway: {condition: service_healthy}

  mock:
    <<: *locked
    build:
      <<: *build
      target: mock
    init: true
    environment:
      CHAT_TOKEN: ${CHAT_TOKEN:-example-chat-token}
    sysctls:
      net.ipv4.ip_unprivileged_port_start: 0
    volumes: ["mock:/var/lib/mock"]
    networks:
      outbound: {ipv4_address: 172.30.0.3}

  # The profile "fleet": two gateways that share a store and keys, and an agent that uses either.
  fleet-1:
    <<: *fleet-gateway
    volumes:
      - ./deploy/compose/gateway:/etc/egress-pep:ro
      - fleet-1:/var/lib/egress-pep
      - keys:/var/lib/egress-pep-keys
      - mock:/var/lib/mock:ro
    networks:
      outbound: {ipv4_address: 172.30.0.4}
      fleet-agent: {ipv4_address: 172.30.3.2}
      store: {}

  fleet-2:
    <<: *fleet-gateway
    volumes:
      - ./deploy/compose/gateway:/etc/egress-pep:ro
      - fleet-2:/var/lib/egress-pep
      - keys:/var/lib/egress-pep-keys
      - mock:/var/lib/mock:ro
    networks:
      outbound: {ipv4_address: 172.30.0.5}
      fleet-agent: {ipv4_address: 172.30.3.3}
      store: {}

  fleet-agent:
    <<: *agent
    profiles: [fleet]
    environment: *trust
    dns: [172.30.3.2, 172.30.3.3]
    networks:
      fleet-agent: {ipv4_address: 172.30.3.10}
    depends_on:
      fleet-1: {condition: service_healthy}
      fleet-2: {condition: service_healthy}

  postgres:
    <<: *locked
    profiles: [fleet]
    image: ${POSTGRES_IMAGE:-postgres:17}
    user: postgres
    restart: on-failure
    environment:
      POSTGRES_USER: pep
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-example-store-password}
    healthcheck:
      # Over TCP, which the server does not offer while it is first being set up.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, pep]
      interval: 2s
      start_period: 1m
    tmpfs: [/tmp, "/var/run/postgresql:mode=1777"]
    volumes: ["postgres:/var/lib/postgresql/data"]
    networks: [store]

networks:
  outbound:
    ipam: {config: [{subnet: 172.30.0.0/24}]}
  # A network for each agent, so that none can reach another.
  agent-a:
    <<: *confined
    ipam: {config: [{subnet: 172.30.1.0/24}]}
  agent-b:
    <<: *confined
    ipam: {config: [{subnet: 172.30.2.0/24}]}
  fleet-agent:
    <<: *confined
    ipam: {config: [{subnet: 172.30.3.0/24}]}
  store:
    <<: *confined
    ipam: {config: [{subnet: 172.30.4.0/24}]}

volumes:
  state:
  keys:
  ca:
  mock:
  fleet-1:
  fleet-2:
  postgres:
