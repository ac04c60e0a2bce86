apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: network-attachment-definitions.k8s.cni.cncf.io
spec:
  group: k8s.cni.cncf.io
  scope: Namespaced
  names:
    kind: NetworkAttachmentDefinition
    plural: network-attachment-definitions
    singular: network-attachment-definition
    shortNames: [nad, net-attach-def]
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          description: A network that a pod can ask for in its k8s.v1.cni.cncf.io/networks annotation.
          type: object
          properties:
            spec:
              type: object
              properties:
                config:
                  description: A CNI config or config list, as JSON text.
                  type: string
