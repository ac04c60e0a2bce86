#!/usr/bin/env bash
# Powers on node number $1: a machine with an IOMMU and two emulated Intel 82576 ports.
set -euo pipefail
# shellcheck source=tests/lab/setup.sh
. "$LAB_SCRIPTS/../setup.sh"
number=$1 node=node$1
guest=$FERRULE_CACHE/$guest_part
firmware=$FERRULE_CACHE/$tools_part/tree/usr/share

# QEMU's options are separated by commas, so a comma in a path is doubled.
quoted() { printf %s "${1//,/,,}"; }

machine=(-nodefaults -display none -L "$firmware/qemu" -L "$firmware/seabios" -kernel "$guest/vmlinuz")
kvm=(-accel kvm -cpu host -smp 2)

# A /dev/kvm can exist, as under some nested hypervisors, and still not run a stock kernel. So try
# one: with no disk it panics within a second or two, which ends QEMU. The answer holds for this boot.
kvm_works() {
    local verdict=$FERRULE_CACHE/accelerator boot_id console
    [ -e /dev/kvm ] || return
    boot_id=$(</proc/sys/kernel/random/boot_id)
    if [[ $(cat "$verdict" 2>/dev/null) != "$boot_id "* ]]; then
        console=$(timeout 6 "${machine[@]}" "${kvm[@]}" -m 512 -no-reboot -serial stdio \
            -append 'console=ttyS0 quiet panic=-1' </dev/null 2>&1) || true
        if [[ $console == *'Unable to mount root'* ]]; then echo "$boot_id kvm"; else echo "$boot_id tcg"; fi >"$verdict.$node"
        mv "$verdict.$node" "$verdict"
    fi
    [ "$(<"$verdict")" = "$boot_id kvm" ]
}

# An emulated node has one processor: on a busy machine a second one can lose its timer and hang the boot.
accelerator=tcg
if [ "$arch" = arm64 ]; then
    machine=(qemu-system-aarch64 -M "virt,iommu=smmuv3,gic-version=3" "${machine[@]}" -accel tcg -cpu cortex-a72)
    options="console=ttyAMA0 iommu.passthrough=1"
else
    machine=(qemu-system-x86_64 -M "q35,kernel-irqchip=split" "${machine[@]}")
    if kvm_works; then
        accelerator=kvm machine+=("${kvm[@]}")
    else
        # With these features the guest would pick instructions that are slow to emulate.
        machine+=(-accel tcg -cpu "max,la57=off,erms=off,fsrm=off,smap=off,pku=off,pks=off")
    fi
    machine+=(-device "intel-iommu,intremap=on,caching-mode=on")
    options="console=ttyS0 intel_iommu=on iommu=pt no_timer_check tsc=reliable"
fi

# Hardening only slows a throwaway guest, and under emulation it does so badly.
options+=" quiet lab_node=$number mitigations=off nokaslr norandmaps init_on_alloc=0 lsm=capability audit=0"
options+=" cryptomgr.notests nowatchdog TERM=dumb"
# udev derives the VFs' MACs from this ID, so no two nodes may share one.
options+=" systemd.machine_id=$(printf %032d "$number")"
# Go's runtime wakes every few microseconds, and each wake-up costs an emulated processor far more.
[ "$accelerator" = kvm ] || options+=" highres=off"
machine+=(-m 3072 -initrd "$guest/initramfs.cpio" -append "$options" -device virtio-rng-pci
    -serial "file:$LAB_RUN/logs/$node-console.log"
    -drive "file=$(quoted "$guest/disk.img"),format=raw,if=virtio,snapshot=on"
    -virtfs "local,path=$(quoted "$LAB_RUN/share"),mount_tag=lab,security_model=none")
for port in eth0 eth1 pf0 pf1; do
    machine+=(-netdev "tap,id=$port,ifname=$node-$port,script=no,downscript=no")
done
# The nodes' udev rules know these PCI addresses.
for index in 0 1; do
    machine+=(-device "virtio-net-pci,addr=$((8 + index)),netdev=eth$index,mac=52:54:00:0$number:0e:0$index,romfile="
        -device "pcie-root-port,id=slot$index,chassis=$((index + 1))"
        -device "igb,bus=slot$index,netdev=pf$index,mac=52:54:00:0$number:0f:0$index,romfile=")
done

# An earlier boot's last words must not be taken for this one's.
: >"$LAB_RUN/logs/$node-console.log"
env -u LAB_WORK setsid "${machine[@]}" </dev/null >"$LAB_RUN/logs/$node-qemu.log" 2>&1 &
echo $! >"/run/lab/$node.pid"
echo "$accelerator"
