apiVersion: v1
kind: Pod
metadata:
  name: dual-stack
  annotations:
    k8s.v1.cni.cncf.io/networks: dual-stack
spec:
  terminationGracePeriodSeconds: 1
  containers:
    - name: main
      image: busybox:1
      command: [sleep, inf]
      resources:
        limits:
          intel.com/sriov: 1
