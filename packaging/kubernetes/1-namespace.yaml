# To turn remote sessions on: kubectl apply -f THIS_DIRECTORY, then bind the Role to each user.
# All who have the Role in one namespace can enter each other's sessions and read their logins, so
# give each person, or each team that shares everything, a namespace of its own.
apiVersion: v1
kind: Namespace
metadata:
  name: agentjail
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
---
# Each session brings a NetworkPolicy that opens what its policy needs.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: deny-by-default
  namespace: agentjail
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
