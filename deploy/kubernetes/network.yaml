# Two namespaces, and the one path between them. docs/guides/compose-kubernetes.md explains it.
apiVersion: v1
kind: Namespace
metadata:
  name: egress-pep
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
apiVersion: v1
kind: Namespace
metadata:
  name: agents
  # This rules out hostNetwork, which no NetworkPolicy restricts, and NET_RAW.
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
apiVersion: v1
kind: Service
metadata: {name: gateway, namespace: egress-pep}
spec:
  selector: {app.kubernetes.io/name: egress-pep}
  ports:
    - {name: proxy, protocol: TCP, port: 3128, targetPort: 3128}
---
# Every pod of the namespace, whatever its labels. Cluster DNS is left out on purpose:
# it forwards any name.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: only-the-gateway, namespace: agents}
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  egress:
    - to:
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: egress-pep}}
          podSelector: {matchLabels: {app.kubernetes.io/name: egress-pep}}
      ports:
        - {protocol: TCP, port: 3128}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: only-agents, namespace: egress-pep}
spec:
  podSelector: {matchLabels: {app.kubernetes.io/name: egress-pep}}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: agents}}
      ports:
        - {protocol: TCP, port: 3128}
