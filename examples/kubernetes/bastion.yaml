# A bastion of interchangeable replicas. It needs account.yaml, one of the reviewer files, the image from
# Dockerfile, and the Secret `host-key`: see doc/kubernetes.md.
apiVersion: v1
kind: ConfigMap
metadata:
  name: bastion
  namespace: bastion
data:
  k8s_oidc.yaml: |
    version: 1
    clusters:
      - name: prod
        # Yours is the "issuer" in: kubectl get --raw /.well-known/openid-configuration
        issuerUrl: https://kubernetes.default.svc.cluster.local
        audiences: [ssh://bastion.example.com]
        inCluster: true
        serviceAccountRoles:
          "ci:deployer": [deployer]
    roles:
      deployer: {services: [sshd], accounts: [deploy], maxSession: 2h}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: bastion
  namespace: bastion
spec:
  replicas: 2
  selector:
    matchLabels: {app: bastion}
  template:
    metadata:
      labels: {app: bastion}
    spec:
      serviceAccountName: reviewer
      # Everyone who logs in could read the usual mount. The volume `reviewer` replaces it, and only root can read that.
      automountServiceAccountToken: false
      # Open sessions get this long to finish. A new ban does not reach a pod that is stopping, so keep it short.
      terminationGracePeriodSeconds: 300
      containers:
        - name: sshd
          image: registry.example.com/bastion:1
          ports:
            - {name: ssh, containerPort: 22}
          # sshd logs each probe, so the pod is probed only until it listens. If sshd ends, the container ends.
          startupProbe:
            tcpSocket: {port: ssh}
            periodSeconds: 2
            failureThreshold: 60
          # A pod that is deleted takes logins until the Service has dropped it.
          lifecycle:
            preStop:
              exec: {command: [sleep, "5"]}
          resources:
            requests: {cpu: 50m, memory: 64Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
              add: [AUDIT_WRITE, CHOWN, DAC_OVERRIDE, FOWNER, KILL, NET_BIND_SERVICE, SETGID, SETUID, SYS_CHROOT]
          volumeMounts:
            - {name: config, mountPath: /etc/bastion/config, readOnly: true}
            - {name: drop-ins, mountPath: /etc/security/k8s_oidc.d, readOnly: true}
            - {name: host-key, mountPath: /etc/bastion/host-key, readOnly: true}
            - {name: reviewer, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
      volumes:
        - name: config
          configMap: {name: bastion}
        - name: drop-ins
          configMap: {name: bastion-drop-ins, optional: true}
        - name: host-key
          secret: {secretName: host-key, defaultMode: 0400}
        - name: reviewer
          projected:
            defaultMode: 0400
            sources:
              - serviceAccountToken: {path: token, expirationSeconds: 3600}
              - configMap: {name: kube-root-ca.crt}
---
apiVersion: v1
kind: Service
metadata:
  name: bastion
  namespace: bastion
spec:
  selector: {app: bastion}
  ports:
    - {name: ssh, port: 22, targetPort: ssh}
