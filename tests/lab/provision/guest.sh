#!/usr/bin/env bash
# The nodes' kernel, initramfs and disk.
out=$1 cache=$2 here=$3
root=$out/root
keyring=--keyring=/usr/share/keyrings/debian-archive-keyring.gpg
packages=(
    linux-image-amd64 systemd systemd-sysv kmod procps busybox-static
    containerd runc containernetworking-plugins iptables
    iproute2 iputils-ping iputils-arping ethtool tcpdump dnsmasq-base pci.ids
    strace jq curl time openssh-server python3
)

# INITRD=No: the distribution's initramfs takes long to build, and ours replaces it.
INITRD=No mmdebstrap --variant=apt --include="${packages[*]}" "$keyring" \
    --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/locale/*' trixie "$root"
cp -r --no-preserve=ownership,mode "$here/overlay/." "$root/"
install "$cache/kubernetes/bin/kubelet" "$root/usr/local/bin/"
mkdir -p "$root/lab" "$root/opt/lab"

# Debian 11 is the last to package flannel's CNI plugin. Mirrors drop a release some time after its end of life.
mirror=$(awk '$1 == "deb" { for (i = 2; i <= NF; i++) if ($i ~ /:\/\//) { print $i; exit } }' "$root/etc/apt/sources.list")
bullseye() {
    rm -rf --one-file-system "$out/bullseye"
    mmdebstrap --variant=extract --include=containernetworking-plugins --keyring="$root/usr/share/keyrings" \
        bullseye "$out/bullseye" "deb $1 bullseye main"
}
bullseye "$mirror" || bullseye "${mirror/\/\/deb./\/\/archive.}"
install "$out/bullseye/usr/lib/cni/flannel" "$root/usr/lib/cni/"

# Under emulation udev would cost seconds for each batch of VFs; the lab names the links itself.
chroot "$root" systemctl mask systemd-udevd.service systemd-udevd-{control,kernel}.socket \
    systemd-udev-trigger.service serial-getty@.service getty.target ldconfig.service \
    systemd-{hwdb-update,journal-catalog-update,sysusers,firstboot,binfmt,random-seed}.service \
    modprobe@.service timers.target e2scrub_reap.service
chroot "$root" systemctl disable containerd.service ssh.service
chroot "$root" systemctl enable lab-agent.service ssh.socket
chroot "$root" systemd-machine-id-setup

# One image serves as sandbox and as workload: a static busybox that sleeps.
image=$out/image
mkdir -p "$image/layer/bin" "$image/layer/tmp"
cp "$root/usr/bin/busybox" "$image/layer/bin/"
chroot "$image/layer" /bin/busybox --install -s /bin
tar -C "$image/layer" -cf "$image/layer.tar" .
cat >"$image/config.json" <<JSON
{"architecture":"amd64","os":"linux","config":{"Env":["PATH=/bin"],"Cmd":["sleep","inf"]},
 "rootfs":{"type":"layers","diff_ids":["sha256:$(sha256sum <"$image/layer.tar" | cut -d' ' -f1)"]}}
JSON
echo '[{"Config":"config.json","RepoTags":["lab.test/busybox:1"],"Layers":["layer.tar"]}]' >"$image/manifest.json"
tar -C "$image" -cf "$root/opt/lab/busybox.tar" manifest.json config.json layer.tar

# The initramfs loads what mounting the disk and the shared folder takes, in dependency order.
kernel=$(basename "$root"/usr/lib/modules/*)
initramfs=$out/initramfs
mkdir -p "$initramfs"/{bin,dev,modules,root}
cp "$root/usr/bin/busybox" "$initramfs/bin/"
install "$here/init" "$initramfs/init"
chroot "$root" modprobe --set-version "$kernel" --show-depends --all \
    virtio_pci virtio_blk crc32c_generic ext4 9pnet_virtio 9p |
    awk '$1 == "insmod" && !/arch\/x86/ && !seen[$2]++ { printf "%02d %s\n", n++, $2 }' |
    while read -r order module; do
        chroot "$root" busybox xzcat "$module" >"$initramfs/modules/$order.ko"
    done
(cd "$initramfs" && find . | bin/busybox cpio -o -H newc) >"$out/initramfs.cpio"
install -m 644 "$root/boot/vmlinuz-$kernel" "$out/vmlinuz"

rm -rf "$root"/usr/lib/modules/*/kernel/{sound,drivers/{gpu,media,scsi,net/wireless}}
mke2fs -q -t ext4 -d "$root" "$out/disk.img" 6G
rm -rf --one-file-system "$root" "$image" "$initramfs" "$out/bullseye"
