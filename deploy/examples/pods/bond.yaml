# Networks attach in the annotation's order, so the legs are net1 and net2, and the bond is net3.
apiVersion: v1
kind: Pod
metadata:
  name: bond
  annotations:
    k8s.v1.cni.cncf.io/networks: '[{"name": "leg-a"}, {"name": "leg-b"}, {"name": "bond", "ips": ["203.0.113.5/24"]}]'
spec:
  terminationGracePeriodSeconds: 1
  containers:
    - name: main
      image: busybox:1
      command: [sleep, inf]
      resources:
        limits:
          intel.com/port_a: 1
          intel.com/port_b: 1
