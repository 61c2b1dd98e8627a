apiVersion: hsm.j5t.io/v1alpha1
kind: VaultSecret
metadata: { name: db, namespace: default }
spec:
  vaultRef: { name: main }
  path: secret/shop/db
  template:
    data:
      url: postgres://{{ .user }}:{{ .password | urlquery | replace "+" "%20" }}@db/shop
