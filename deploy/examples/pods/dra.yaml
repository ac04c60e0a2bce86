apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: one-vf
spec:
  spec:
    devices:
      requests:
        - name: vf
          exactly: {deviceClassName: sriov.intel.com}
---
apiVersion: v1
kind: Pod
metadata:
  name: left
  annotations:
    k8s.v1.cni.cncf.io/networks: vlan100
spec:
  terminationGracePeriodSeconds: 1
  resourceClaims:
    - {name: vf, resourceClaimTemplateName: one-vf}
  containers:
    - name: main
      image: busybox:1
      command: [sleep, inf]
      resources:
        claims: [{name: vf}]
---
apiVersion: v1
kind: Pod
metadata:
  name: right
  annotations:
    k8s.v1.cni.cncf.io/networks: vlan100
spec:
  terminationGracePeriodSeconds: 1
  resourceClaims:
    - {name: vf, resourceClaimTemplateName: one-vf}
  containers:
    - name: main
      image: busybox:1
      command: [sleep, inf]
      resources:
        claims: [{name: vf}]
