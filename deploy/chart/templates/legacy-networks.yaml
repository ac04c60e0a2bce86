{{- if .Values.legacyNetworks -}}
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: networks.kubernetes.com
  annotations:
    # Deleting a CRD deletes its objects.
    helm.sh/resource-policy: keep
spec:
  group: kubernetes.com
  scope: Namespaced
  names: {kind: Network, plural: networks, singular: network}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          description: A network as multus defined it in 2018.
          type: object
          properties:
            plugin: {type: string, description: The CNI plugin's type.}
            args: {type: string, description: A JSON array that holds the plugin's config.}
{{- end }}
