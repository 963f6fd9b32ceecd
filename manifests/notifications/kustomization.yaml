# What `--enable-notifications` needs. Apply it after `manifests`; docs/notifications.md has the steps.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - crd.yaml
  - rbac.yaml
  - service.yaml
  - network-policy.yaml
