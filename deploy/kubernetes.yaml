# A Node service with heapspy leaks beside it. docs/production.md explains each setting.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop-watched
spec:
  # One pod is enough. With the labels of the others, it gets its share of their traffic.
  replicas: 1
  selector:
    matchLabels: { app: shop, heapspy: watched }
  template:
    metadata:
      labels: { app: shop, heapspy: watched }
    spec:
      shareProcessNamespace: true
      volumes:
        - { name: heapspy, emptyDir: {} }
      containers:
        - name: shop
          image: registry.example.com/shop
          # Whoever reaches this port can run code. It stays on loopback, and is no containerPort.
          command: [node, --inspect=127.0.0.1:9229, --max-old-space-size=768, server.js]
          ports:
            - { name: http, containerPort: 3000 }
          resources:
            limits: { memory: 1Gi }
        - name: heapspy
          # An image of your own that holds the binary. It needs nothing else.
          image: registry.example.com/heapspy
          command: [/heapspy, leaks, "127.0.0.1:9229"]
          workingDir: /data
          env:
            - { name: TMPDIR, value: /data }
          volumeMounts:
            - { name: heapspy, mountPath: /data }
          resources:
            requests: { cpu: 100m, memory: 256Mi }
            # Four times the heap. No CPU limit: the service would wait while heapspy is throttled.
            limits: { memory: 3Gi }
          securityContext:
            # Kubernetes gives added capabilities to root only.
            runAsUser: 0
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL], add: [SYS_PTRACE, DAC_OVERRIDE] }
