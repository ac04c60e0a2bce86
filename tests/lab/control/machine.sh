#!/usr/bin/env bash
# Powers on node number $1: a q35 machine with an IOMMU and two emulated Intel 82576 ports.
set -euo pipefail
number=$1 node=node$1
guest=$FERRULE_CACHE/guest
firmware=$FERRULE_CACHE/tools/tree/usr/share

# QEMU's options are separated by commas, so a comma in a path is doubled.
quoted() { printf %s "${1//,/,,}"; }

machine=(qemu-system-x86_64 -M "q35,kernel-irqchip=split" -nodefaults -display none
    -L "$firmware/qemu" -L "$firmware/seabios" -kernel "$guest/vmlinuz")
kvm=(-accel kvm -cpu host)
tcg=(-accel "tcg,thread=multi" -cpu "max,la57=off")

# A /dev/kvm can exist, as under some nested hypervisors, and still not run a stock kernel. So try
# one: with no disk it panics within a second or two, which ends QEMU. The answer holds for this boot.
verdict=$FERRULE_CACHE/accelerator
boot_id=$(</proc/sys/kernel/random/boot_id)
if [[ $(cat "$verdict" 2>/dev/null) != "$boot_id "* ]]; then
    console=$(timeout 6 "${machine[@]}" "${kvm[@]}" -m 512 -no-reboot -serial stdio \
        -append 'console=ttyS0 quiet panic=-1' </dev/null 2>&1) || true
    if [[ $console == *'Unable to mount root'* ]]; then echo "$boot_id kvm"; else echo "$boot_id tcg"; fi >"$verdict.$node"
    mv "$verdict.$node" "$verdict"
fi
read -r _ accelerator <"$verdict"
if [ "$accelerator" = kvm ]; then machine+=("${kvm[@]}"); else machine+=("${tcg[@]}"); fi

# Hardening only slows a throwaway guest, and under emulation it does so badly.
options="console=ttyS0 quiet lab_node=$number intel_iommu=on iommu=pt net.ifnames=0"
options+=" mitigations=off nokaslr norandmaps init_on_alloc=0 apparmor=0 audit=0 cryptomgr.notests"
options+=" no_timer_check tsc=reliable nowatchdog"
machine+=(-m 3072 -smp 2 -initrd "$guest/initramfs.cpio" -append "$options"
    -device "intel-iommu,intremap=on,caching-mode=on" -device virtio-rng-pci
    -serial "file:$LAB_RUN/logs/$node-console.log"
    -drive "file=$(quoted "$guest/disk.img"),format=raw,if=virtio,snapshot=on"
    -virtfs "local,path=$(quoted "$LAB_RUN/share"),mount_tag=lab,security_model=none")
for port in eth0 eth1 pf0 pf1; do
    machine+=(-netdev "tap,id=$port,ifname=$node-$port,script=no,downscript=no")
done
for index in 0 1; do
    machine+=(-device "virtio-net-pci,netdev=eth$index,mac=52:54:00:0$number:0e:0$index,romfile="
        -device "pcie-root-port,id=slot$index,chassis=$((index + 1))"
        -device "igb,bus=slot$index,netdev=pf$index,mac=52:54:00:0$number:0f:0$index,romfile=")
done

env -u LAB_WORK setsid "${machine[@]}" </dev/null >"$LAB_RUN/logs/$node-qemu.log" 2>&1 &
echo $! >"/run/lab/$node.pid"
echo "$accelerator"
