apiVersion: kms.hanzo.ai/v1alpha1
kind: KMSSecret
metadata: { name: shop, namespace: default }
spec:
  hostAPI: https://kms.example.com/api
  syncConfig: { instantUpdates: true }
  authentication:
    universalAuth:
      # kubectl hsm create default/kms-login --from-file clientId=id.txt --from-file clientSecret=secret.txt
      credentialsRef: { hsmPath: default/kms-login }
      secretsScope: { projectSlug: web-shop, envSlug: prod, secretsPath: / }
  managedKubeSecretReferences:
    - secretName: shop
      secretNamespace: default
      creationPolicy: Owner
      template:
        includeAllSecrets: true
        data:
          DATABASE_URL: postgres://{{ .DB_USER.Value }}:{{ .DB_PASSWORD.Value | urlquery | replace "+" "%20" }}@db/shop
  managedKubeConfigMapReferences:
    - configMapName: shop
      configMapNamespace: default
      template:
        data:
          REGION: '{{ .REGION.Value }}'
