# Two pods with a VF each, which is their interface net1.
apiVersion: v1
kind: Pod
metadata:
  name: left
  annotations:
    k8s.v1.cni.cncf.io/networks: vlan100
spec:
  terminationGracePeriodSeconds: 1
  containers:
    - name: main
      image: busybox:1
      command: [sleep, inf]
      resources:
        limits:
          intel.com/sriov: 1
---
apiVersion: v1
kind: Pod
metadata:
  name: right
  annotations:
    k8s.v1.cni.cncf.io/networks: vlan100
spec:
  terminationGracePeriodSeconds: 1
  containers:
    - name: main
      image: busybox:1
      command: [sleep, inf]
      resources:
        limits:
          intel.com/sriov: 1
