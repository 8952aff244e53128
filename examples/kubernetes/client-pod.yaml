# A pod that logs in to the bastion. It needs the ConfigMap `known-hosts`: see doc/kubernetes.md.
apiVersion: v1
kind: Namespace
metadata:
  name: ci
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: deployer
  namespace: ci
---
apiVersion: v1
kind: Pod
metadata:
  name: deploy
  namespace: ci
spec:
  serviceAccountName: deployer
  automountServiceAccountToken: false
  restartPolicy: Never
  containers:
    - name: deploy
      image: registry.example.com/bastion:1  # or any with ssh and pam-k8s-oidc
      command: [pam-k8s-oidc, run, --token-file, /var/run/secrets/bastion/token, --]
      args: [ssh, -o, GlobalKnownHostsFile=/etc/bastion/known-hosts/known_hosts, deploy@bastion.bastion.svc, id]
      securityContext:
        runAsUser: 2000
        runAsNonRoot: true
        allowPrivilegeEscalation: false
        capabilities:
          drop: [ALL]
        seccompProfile: {type: RuntimeDefault}
      volumeMounts:
        - {name: token, mountPath: /var/run/secrets/bastion, readOnly: true}
        - {name: known-hosts, mountPath: /etc/bastion/known-hosts, readOnly: true}
  volumes:
    # The API server does not accept this token, so the bastion cannot use it against the cluster. The kubelet
    # renews it, and TokenReview refuses it once the pod is gone.
    - name: token
      projected:
        sources:
          - serviceAccountToken: {path: token, audience: "ssh://bastion.example.com", expirationSeconds: 600}
    - name: known-hosts
      configMap: {name: known-hosts}
