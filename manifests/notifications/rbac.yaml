# The module's own rights. docs/notifications.md lists what its flags and ways to authenticate add.
# Whoever may write a Config acts with these, so no role here is aggregated to `edit` or `admin`.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: reloader-notifications
  labels:
    app.kubernetes.io/name: reloader
rules:
  - apiGroups: [reloader.external-secrets.io]
    resources: [configs]
    verbs: [get, list, watch]
  - apiGroups: [reloader.external-secrets.io]
    resources: [configs/status]
    verbs: [patch]
  # Destinations.
  - apiGroups: [external-secrets.io]
    resources: [externalsecrets, pushsecrets]
    verbs: [get, list, patch]
  - apiGroups: [workflows.external-secrets.io]
    resources: [workflowruntemplates]
    verbs: [get, list, patch]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list, patch]
  # Labels, for `namespaceSelectors`.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
  # The KubernetesSecret and KubernetesConfigMap sources.
  - apiGroups: [""]
    resources: [configmaps, secrets]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: reloader-notifications
  labels:
    app.kubernetes.io/name: reloader
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: reloader-notifications
subjects:
  - kind: ServiceAccount
    name: reloader
    namespace: reloader
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: reloader-notifications
  namespace: reloader
  labels:
    app.kubernetes.io/name: reloader
rules:
  # Credentials that a Config names.
  - apiGroups: [""]
    resources: [secrets, serviceaccounts]
    verbs: [get]
  # Tokens, for one ServiceAccount only. Create it, or list your own here.
  - apiGroups: [""]
    resources: [serviceaccounts/token]
    resourceNames: [reloader-notifications]
    verbs: [create]
  # The pod that listens labels itself for the Service.
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: reloader-notifications
  namespace: reloader
  labels:
    app.kubernetes.io/name: reloader
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: reloader-notifications
subjects:
  - kind: ServiceAccount
    name: reloader
    namespace: reloader
