# NOT RUN on a cluster: it is only checked against Kubernetes' schemas. See docs/deployment.md.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: retina-screen
spec:
  replicas: 2
  selector:
    matchLabels: {app: retina-screen}
  template:
    metadata:
      labels: {app: retina-screen}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: retina-screen
          image: registry.example/retina-screen:0.1.0
          # Without these two, a pod would keep records on its own disk, and lose them.
          env:
            - name: RETINA_DATABASE_URL
              valueFrom: {secretKeyRef: {name: retina-screen, key: RETINA_DATABASE_URL}}
            - name: RETINA_S3_BUCKET
              valueFrom: {secretKeyRef: {name: retina-screen, key: RETINA_S3_BUCKET}}
            # A pod's own clock is UTC, on which a camera to the east is always in the future.
            - name: RETINA_TIME_ZONE
              valueFrom: {secretKeyRef: {name: retina-screen, key: RETINA_TIME_ZONE}}
            - {name: RETINA_DATA_DIR, value: /tmp/data}
          envFrom:
            - secretRef: {name: retina-screen}
          ports:
            - {name: http, containerPort: 8000}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            failureThreshold: 30
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          lifecycle:
            preStop:
              exec: {command: [sleep, "5"]}
          resources:
            requests: {cpu: "2", memory: 2Gi}
            limits: {cpu: "2", memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: uploads, mountPath: /tmp}
      volumes:
        - name: uploads
          emptyDir: {sizeLimit: 20Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: retina-screen
spec:
  selector: {app: retina-screen}
  ports:
    - {name: http, port: 8000, targetPort: http}
