# kubectl --namespace agentjail create rolebinding NAME --role agentjail-user --user USER
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: agentjail-user
  namespace: agentjail
rules:
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [create, delete, get, list, patch, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, delete, get, list, watch]
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [create, get]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create, delete]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [create, delete]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [agentjail]
    verbs: [get]
