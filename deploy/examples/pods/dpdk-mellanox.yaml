# Put your DPDK application in place of busybox. It gets the interface net1 and the VF's nodes in
# /dev/infiniband, and finds the VF's PCI address in the variable PCIDEVICE_INTEL_COM_MLX_DPDK.
apiVersion: v1
kind: Pod
metadata:
  name: dpdk-mellanox
  annotations:
    k8s.v1.cni.cncf.io/networks: dpdk-mellanox
spec:
  terminationGracePeriodSeconds: 1
  containers:
    - name: main
      image: busybox:1
      command: [sleep, inf]
      resources:
        limits:
          intel.com/mlx_dpdk: 1
          hugepages-2Mi: 128Mi
          # With whole CPUs and no lower requests, the kubelet can keep all of these on one NUMA node.
          cpu: 1
          memory: 256Mi
      securityContext:
        # DPDK locks the memory that the card reads and writes, and its mlx5 driver opens raw queues.
        capabilities: {add: [IPC_LOCK, NET_RAW]}
      volumeMounts:
        - {name: hugepages, mountPath: /dev/hugepages}
  volumes:
    - name: hugepages
      emptyDir: {medium: HugePages}
