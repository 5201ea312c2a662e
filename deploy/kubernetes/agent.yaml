# An example agent. docs/guides/compose-kubernetes.md makes the Secret and the ConfigMap that it names.
apiVersion: v1
kind: Pod
metadata: {name: agent, namespace: agents}
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  enableServiceLinks: false
  # The gateway resolves names. With no server here, a stray lookup fails at once.
  dnsPolicy: None
  dnsConfig: {nameservers: [127.0.0.1]}
  securityContext:
    runAsNonRoot: true
    runAsUser: 1000
    runAsGroup: 1000
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: agent
      image: buildpack-deps:bookworm-curl
      command: [curl, -sS, "http://mission.internal/", "https://example.com/"]
      env:
        - {name: HTTPS_PROXY, valueFrom: {secretKeyRef: {name: agent, key: proxy}}}
        - {name: https_proxy, value: $(HTTPS_PROXY)}
        - {name: HTTP_PROXY, value: $(HTTPS_PROXY)}
        - {name: http_proxy, value: $(HTTPS_PROXY)}
        - {name: NO_PROXY, value: "localhost,127.0.0.1,::1"}
        - {name: no_proxy, value: $(NO_PROXY)}
        - {name: NODE_USE_ENV_PROXY, value: "1"}
        - {name: SSL_CERT_FILE, value: /etc/egress-pep-ca/ca.pem}
        - {name: CURL_CA_BUNDLE, value: $(SSL_CERT_FILE)}
        - {name: GIT_SSL_CAINFO, value: $(SSL_CERT_FILE)}
        - {name: REQUESTS_CA_BUNDLE, value: $(SSL_CERT_FILE)}
        - {name: PIP_CERT, value: $(SSL_CERT_FILE)}
        - {name: NODE_EXTRA_CA_CERTS, value: $(SSL_CERT_FILE)}
        - {name: CARGO_HTTP_CAINFO, value: $(SSL_CERT_FILE)}
        - {name: AWS_CA_BUNDLE, value: $(SSL_CERT_FILE)}
        - {name: DENO_CERT, value: $(SSL_CERT_FILE)}
      securityContext:
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: ca, mountPath: /etc/egress-pep-ca, readOnly: true}
  volumes:
    - {name: ca, configMap: {name: gateway-ca}}
