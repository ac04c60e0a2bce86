#!/usr/bin/env bash
# The programs that hwtests drives, which are too large for the nodes' disk and for CI.
# files.tar has them in /opt/nic-tools, with their libraries. image.tar is an image of the same.
out=$1
tree=$out/tree layer=$out/layer lib=usr/lib/x86_64-linux-gnu
mmdebstrap --variant=extract --keyring=/usr/share/keyrings/debian-archive-keyring.gpg \
    --include=busybox-static,dpdk-dev,iperf3,ibverbs-providers,rdmacm-utils trixie "$tree"

cd "$tree" || exit
programs=(usr/bin/{dpdk-testpmd,iperf3,rping})
# They load these at run time: the drivers of the emulated VF and of soft RoCE.
plugins=("$lib"/dpdk/pmds-*/librte_{bus_pci,bus_vdev,mempool_ring,net_e1000}.so.*.* "$lib"/libibverbs/librxe-*)
mkdir -p "$layer"/{opt/nic-tools,usr/bin,usr/lib64,"$lib"}
cp "${programs[@]}" "$layer/opt/nic-tools/"
cp --parents "${plugins[@]}" etc/libibverbs.d/rxe.driver usr/bin/busybox "$layer"
cp "$lib/ld-linux-x86-64.so.2" "$layer/usr/lib64/"
for file in "${programs[@]}" "${plugins[@]}"; do
    "$lib/ld-linux-x86-64.so.2" --inhibit-cache --library-path "$lib" --list "./$file"
done | awk -v lib="$lib" 'index($3, lib) == 1 { print $3 }' | sort -u | xargs cp -t "$layer/$lib"
# DPDK finds its drivers under these shorter names too, and must not load one twice.
for plugin in "$layer/$lib"/dpdk/pmds-*/*; do
    name=${plugin##*/}
    mv "$plugin" "$layer/$lib/${name%.*}"
    ln -s "../../${name%.*}" "$plugin"
done

cd "$layer" || exit
tar -cf "$out/files.tar" etc opt usr/lib
ln -s usr/{bin,lib,lib64} .
ln -s busybox usr/bin/sh
tar -cf "$out/layer.tar" .
cd "$out" || exit
cat >config.json <<JSON
{"architecture":"amd64","os":"linux","config":{"Env":["PATH=/opt/nic-tools:/bin"]},
 "rootfs":{"type":"layers","diff_ids":["sha256:$(sha256sum <layer.tar | cut -d' ' -f1)"]}}
JSON
echo '[{"Config":"config.json","RepoTags":["lab.test/nic-tools:1"],"Layers":["layer.tar"]}]' >manifest.json
tar --remove-files -cf image.tar manifest.json config.json layer.tar
rm -rf --one-file-system "$tree" "$layer"
