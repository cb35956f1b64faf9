# Eight active sessions of the default size, and twenty in all.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: agentjail
  namespace: agentjail
spec:
  hard:
    pods: "8"
    limits.cpu: "16"
    limits.memory: 32Gi
    persistentvolumeclaims: "20"
    requests.storage: 200Gi
    secrets: "50"
