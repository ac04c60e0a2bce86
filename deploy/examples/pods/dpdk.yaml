# Put your DPDK application in place of busybox. It gets /dev/vfio/N and no interface, and finds
# its VF's PCI address in the variable PCIDEVICE_INTEL_COM_DPDK.
# /dev/vfio/N belongs to root. For a pod that is not root, see README.md.
apiVersion: v1
kind: Pod
metadata:
  name: dpdk
  annotations:
    k8s.v1.cni.cncf.io/networks: dpdk
spec:
  terminationGracePeriodSeconds: 1
  containers:
    - name: main
      image: busybox:1
      command: [sleep, inf]
      resources:
        limits:
          intel.com/dpdk: 1
          hugepages-2Mi: 128Mi
          # With whole CPUs and no lower requests, the kubelet can keep all of these on one NUMA node.
          cpu: 1
          memory: 256Mi
      securityContext:
        # DPDK locks the memory that the card reads and writes.
        capabilities: {add: [IPC_LOCK]}
      volumeMounts:
        - {name: hugepages, mountPath: /dev/hugepages}
  volumes:
    - name: hugepages
      emptyDir: {medium: HugePages}
