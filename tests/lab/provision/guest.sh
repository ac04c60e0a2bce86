#!/usr/bin/env bash
# The nodes' kernel, initramfs and disk.
# Packages are unpacked and none of their programs is run. That is quick, and works for any architecture.
out=$1 cache=$2 here=$3
# shellcheck source=tests/lab/setup.sh
. "$here/../setup.sh"
root=$out/root
PATH+=:/usr/sbin:/sbin
keyring=/usr/share/keyrings/debian-archive-keyring.gpg
packages=(
    base-files base-passwd bash coreutils dash diffutils findutils grep gzip hostname libc-bin mawk mount
    perl-base sed tar util-linux netbase systemd systemd-sysv udev kmod procps busybox-static
    containernetworking-plugins iptables iproute2 iputils-ping iputils-arping ethtool tcpdump dnsmasq-base pci.ids
    strace jq curl time openssh-server python3 "${extra_packages[@]}"
)
[ -z "$kubernetes" ] || packages+=(containerd "$oci_runtime")
[ -n "$kernel_suite" ] || packages+=("linux-image-$arch")

# unpack SUITE FOLDER PACKAGES [SOURCE]
unpack() {
    rm -rf --one-file-system "$2"
    mmdebstrap --variant=extract --architectures="$arch" --keyring="$keyring" "${bootstrap_options[@]}" \
        --include="$3" "$1" "$2" "${@:4}"
}

unpack "$suite" "$root" "${packages[*]} debian-archive-keyring"
keyring=$root/usr/share/keyrings
mirror=$(awk '$1 == "deb" { for (i = 2; i <= NF; i++) if ($i ~ /:\/\//) { print $i; exit } }' "$root/etc/apt/sources.list")
# Mirrors drop a release some time after its end of life.
unpack_old() {
    unpack "$@" "deb $mirror $1 main" || unpack "$@" "deb ${mirror/\/\/deb./\/\/archive.} $1 main"
}

if [ -n "$kernel_suite" ]; then
    unpack_old "$kernel_suite" "$out/old" "linux-image-$arch"
    mv "$out"/old/boot/* "$root/boot/"
    mv "$out/old/lib/modules" "$root/usr/lib/"
fi
if [ -n "$kubernetes" ]; then
    # Debian 11 is the last to package flannel's CNI plugin.
    unpack_old bullseye "$out/old" containernetworking-plugins
    install "$out/old/usr/lib/cni/flannel" "$root/usr/lib/cni/"
    install -D -t "$root/usr/local/bin" "$cache/$kubernetes_part/bin/kubelet"
    [ "$oci_runtime" = runc ] || ln -s "/usr/bin/$oci_runtime" "$root/usr/local/bin/runc"
fi

echo "Configuring the system"
cp -r --no-preserve=ownership,mode "$here/overlay/." "$root/"
mkdir -p "$root"/{lab,opt/lab,usr/local/{bin,sbin}}
cp "$root/usr/share/base-passwd/passwd.master" "$root/etc/passwd"
cp "$root/usr/share/base-passwd/group.master" "$root/etc/group"
for account in sshd:100 tcpdump:101 messagebus:102 systemd-journal:103 systemd-network:104; do
    echo "${account%:*}:*:${account#*:}:${account#*:}::/nonexistent:/usr/sbin/nologin" >>"$root/etc/passwd"
    echo "${account%:*}:*:${account#*:}:" >>"$root/etc/group"
done
cp "$root/usr/share/libc-bin/nsswitch.conf" "$root/etc/"
cp "$root/usr/share/openssh/sshd_config" "$root/etc/ssh/"
ssh-keygen -q -t ed25519 -N '' -f "$root/etc/ssh/ssh_host_ed25519_key"
openssl rand -hex 16 >"$root/etc/machine-id"
ln -sf mawk "$root/usr/bin/awk"
for program in ip{,6}tables{,-save,-restore}; do ln -sf xtables-nft-multi "$root/usr/sbin/$program"; done
rm -rf "$root/var/run" && ln -s /run "$root/var/run"

units=$root/etc/systemd/system
want() {
    mkdir -p "$units/$1.wants"
    for unit in "${@:2}"; do ln -s "/usr/lib/systemd/system/$unit" "$units/$1.wants/"; done
}
want sysinit.target lab-agent.service
want sockets.target ssh.socket
want multi-user.target "${extra_services[@]}"
# Each program that starts costs an emulated processor a tenth of a second or more.
for unit in systemd-udev-{trigger,load-credentials}.service {serial-getty,modprobe}@.service {getty,timers}.target ldconfig.service \
    systemd-{hwdb-update,journal-catalog-update,journal-flush,sysusers,firstboot,binfmt,random-seed,logind}.service \
    systemd-{remount-fs,modules-load,update-done,user-sessions,tmpfiles-setup-dev,tmpfiles-setup-dev-early}.service \
    kmod-static-nodes.service proc-sys-fs-binfmt_misc.automount {dev-mqueue,dev-hugepages,sys-kernel-{debug,tracing,config},sys-fs-fuse-connections}.mount; do
    ln -sf /dev/null "$units/$unit"
done
rm -f "$root"/usr/lib/systemd/system-generators/*
# For the same reason udev keeps only its rules for links.
find "$root/usr/lib/udev/rules.d" -type f ! -name '*-net-*' ! -name '*-nm-*' -delete

echo "Preparing the kernel's modules"
kernel=$(basename "$root"/usr/lib/modules/*)
(
    cd "$root/usr/lib/modules/$kernel/kernel" || exit
    find . -type f -regextype posix-extended ! -regex '\./(crypto|lib|net|virt|fs/(9p|configfs|ext4|jbd2|fscache|netfs|overlayfs)|drivers/(dca|infiniband/(core|sw)|i2c/algos|iommu|net/(bonding|ethernet/intel/igb(vf)?|ipvlan|vxlan)|pps|ptp|uio|vdpa|vfio|vhost|virtio))/.*|\./(fs|drivers/net)/[^/]*|.*/virtio[-_](blk|rng).*' -delete
    rm -rf net/{atm,batman-adv,bluetooth,can,ceph,mac80211,nfc,rds,sctp,sunrpc,tipc,wireless}
    # Unpacked here, they load several times faster.
    find . -name '*.xz' -print0 | xargs -0 -r unxz
)
depmod --basedir "$root" "$kernel"

# The initramfs loads what mounting the disk and the shared folder takes, in dependency order.
initramfs=$out/initramfs
mkdir -p "$initramfs"/{bin,dev,modules,root}
cp "$root/usr/bin/busybox" "$initramfs/bin/"
install "$here/init" "$initramfs/init"
for module in virtio_pci virtio_blk crc32c_generic ext4 9pnet_virtio 9p; do
    # Some kernels have no module of this name.
    modprobe --config /dev/null --dirname "$root" --set-version "$kernel" --show-depends "$module" || true
done | awk '$1 == "insmod" && !seen[$2]++ { printf "%02d %s\n", n++, $2 }' |
    while read -r order module; do cp "$module" "$initramfs/modules/$order.ko"; done
(cd "$initramfs" && find . | cpio --quiet --create --format=newc) >"$out/initramfs.cpio"
# Debian keeps it in /boot, or since 14 beside the modules.
find "$root/boot" "$root/usr/lib/modules" -name 'vmlinuz*' ! -name '*.unsigned' -type f -exec install -m 644 {} "$out/vmlinuz" \;

image=$out/image
if [ -n "$kubernetes" ]; then
    # One image serves as sandbox and as workload: a static busybox that sleeps.
    mkdir -p "$image/layer/bin" "$image/layer/tmp"
    cp "$root/usr/bin/busybox" "$image/layer/bin/"
    chroot "$image/layer" /bin/busybox --install -s /bin
    tar -C "$image/layer" -cf "$image/layer.tar" .
    cat >"$image/config.json" <<JSON
{"architecture":"amd64","os":"linux","config":{"Env":["PATH=/bin"],"Cmd":["sleep","inf"]},
 "rootfs":{"type":"layers","diff_ids":["sha256:$(sha256sum <"$image/layer.tar" | cut -d' ' -f1)"]}}
JSON
    # Under its second name the examples' pods run as they are.
    echo '[{"Config":"config.json","RepoTags":["lab.test/busybox:1","busybox:1"],"Layers":["layer.tar"]}]' >"$image/manifest.json"
    tar -C "$image" -cf "$root/opt/lab/busybox.tar" manifest.json config.json layer.tar
fi

echo "Writing the disk"
rm -rf "${root:?}"/{boot/*,usr/share/{doc,locale,man},var/{cache,lib}/apt}
mke2fs -q -t ext4 -d "$root" "$out/disk.img" 6G
rm -rf --one-file-system "$root" "$image" "$initramfs" "$out/old"
