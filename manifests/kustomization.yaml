# `kubectl apply -k manifests` installs the controller in the namespace `reloader`, watching the whole cluster.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: reloader
resources:
  - namespace.yaml
  - rbac.yaml
  - deployment.yaml
