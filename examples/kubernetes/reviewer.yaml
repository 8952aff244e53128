# Lets the reviewer create TokenReviews, and the SubjectAccessReviews that a binding with `rbac` needs.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: pam-k8s-oidc-reviewer
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: system:auth-delegator
subjects:
  - {kind: ServiceAccount, name: reviewer, namespace: bastion}
