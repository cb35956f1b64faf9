# Each key that ends in .yaml is a managed layer of every session, from its next start.
# Check one layer's text with: agentjailctl policy check --managed FILE
apiVersion: v1
kind: ConfigMap
metadata:
  name: agentjail
  namespace: agentjail
data:
  managed.yaml: |
    network:
      local: false  # In a pod, the local network is the cluster's.
    cloud:
      # image: registry.example.com/agentjail-session:0.1.0
      # enabled: false
      # idle_minutes: 30
      # prices: {compute_second: 0.000024, memory_gib_second: 0.000003, storage_gib_month: 0.005}
