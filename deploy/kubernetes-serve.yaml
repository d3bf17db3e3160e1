# A Node service with heapspy serve beside it. The containers of a pod share its loopback interface.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
spec:
  selector:
    matchLabels: { app: shop }
  template:
    metadata:
      labels: { app: shop }
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "6060"
    spec:
      containers:
        - name: shop
          image: registry.example.com/shop
          # Whoever reaches this port can run code. It stays on loopback, and is no containerPort.
          command: [node, --inspect=127.0.0.1:9229, server.js]
          ports:
            - { name: http, containerPort: 3000 }
        - name: heapspy
          # An image of your own that holds the binary. It needs nothing else.
          image: registry.example.com/heapspy
          command: [/heapspy, serve, "127.0.0.1:9229", --listen, ":6060"]
          ports:
            - { name: heapspy, containerPort: 6060 }
          # No probe on /healthz: it follows the target, and must not take the pod out of service.
          resources:
            requests: { cpu: 10m, memory: 64Mi }
            limits: { memory: 256Mi }
          securityContext:
            runAsNonRoot: true
            runAsUser: 65534
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
---
# Profiles hold the names of functions and files, so only the monitoring namespace gets them.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: shop
spec:
  podSelector:
    matchLabels: { app: shop }
  ingress:
    - ports: [{ port: http }]
    - ports: [{ port: heapspy }]
      from:
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: monitoring }
