apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - ../crd
  - operator-rbac.yaml
  - kms-rbac.yaml
  - vault-rbac.yaml
  - openbao-rbac.yaml
  - encryption-rbac.yaml
  - issuer-rbac.yaml
  - user-rbac.yaml
  - sign-in.yaml
  - policies.yaml
  - deployment.yaml
  - network.yaml
