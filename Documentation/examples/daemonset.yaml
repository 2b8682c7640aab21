# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# One exporter on each node. It needs the host's processes and pins to find the programs' owners,
# its cgroups to find where they are attached, and tracefs to calibrate a tracepoint. Build the
# image, which is for amd64 and arm64, and push it:
#
#   make deps image
#   skopeo copy --all oci:build/image:0.3.0 docker://registry.example/bpfprof:0.3.0
#
# The namespace must admit CAP_SYS_ADMIN (pod-security.kubernetes.io/enforce: privileged).
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: bpfprof
  labels:
    app.kubernetes.io/name: bpfprof
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: bpfprof
  template:
    metadata:
      labels:
        app.kubernetes.io/name: bpfprof
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9789"
    spec:
      automountServiceAccountToken: false
      hostPID: true
      nodeSelector:
        kubernetes.io/os: linux
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - key: kubernetes.io/arch
                    operator: In
                    values: [amd64, arm64]
      tolerations:
        - operator: Exists
      volumes:
        - name: tracefs
          hostPath:
            path: /sys/kernel/tracing
        - name: cgroups
          hostPath:
            path: /sys/fs/cgroup
        - name: bpffs
          hostPath:
            path: /sys/fs/bpf
      containers:
        - name: bpfprof
          image: registry.example/bpfprof:0.3.0  # replace with where you pushed it
          command: [/bpfprof]
          # IPv4 and IPv6, or whichever of them the node has.
          args: [serve, listen, "[::]:9789", group, owner]
          volumeMounts:
            - name: tracefs
              mountPath: /sys/kernel/tracing
              readOnly: true
            - name: cgroups
              mountPath: /sys/fs/cgroup
              readOnly: true
            - name: bpffs
              mountPath: /sys/fs/bpf
              readOnly: true
          ports:
            - name: metrics
              containerPort: 9789
          readinessProbe:
            httpGet:
              path: /healthz
              port: metrics
          livenessProbe:
            httpGet:
              path: /healthz
              port: metrics
            periodSeconds: 30
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 10m
              memory: 32Mi
            limits:
              memory: 512Mi
          securityContext:
            # Kubernetes refuses "allowPrivilegeEscalation: false" beside SYS_ADMIN. bpfprof sets
            # no_new_privs itself.
            runAsUser: 0
            readOnlyRootFilesystem: true
            seccompProfile:
              type: RuntimeDefault
            # SELinux denies bpf() to the default type, container_t. Other nodes ignore this.
            seLinuxOptions:
              type: spc_t
            # AppArmor's default profile hides the descriptors of the host's processes. Before
            # Kubernetes 1.30 this is an annotation.
            appArmorProfile:
              type: Unconfined
            capabilities:
              drop: [ALL]
              add: [SYS_ADMIN, SYSLOG, SYS_PTRACE, DAC_READ_SEARCH, NET_ADMIN]
