# The pod makes the bond itself, so the nodes need no bond plugin, only the kernel's bonding module.
apiVersion: v1
kind: Pod
metadata:
  name: bond
  annotations:
    k8s.v1.cni.cncf.io/networks: leg-a, leg-b
spec:
  terminationGracePeriodSeconds: 1
  initContainers:
    - name: bond
      image: busybox:1
      # busybox sets a bond's options through sysfs. With iproute2's `ip`, NET_ADMIN would be enough.
      securityContext: {privileged: true}
      command:
        - sh
        - -ec
        - |
          ip link add net3 type bond
          cd /sys/class/net/net3/bonding
          echo active-backup >mode
          echo active >fail_over_mac
          echo 100 >miimon
          for leg in net1 net2; do
            ip link set $leg down
            ip link set $leg master net3
          done
          ip address add 203.0.113.5/24 dev net3
          ip link set net3 up
  containers:
    - name: main
      image: busybox:1
      command: [sleep, inf]
      resources:
        limits:
          intel.com/port_a: 1
          intel.com/port_b: 1
