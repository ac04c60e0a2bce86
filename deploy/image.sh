#!/usr/bin/env bash
# Writes the six OCI image archives from static binaries. The same binaries give the same bytes.
# Usage: image.sh BIN_DIR OUT_DIR [ARCH]
# ARCH is in Rust's or OCI's spelling and defaults to this machine's. REGISTRY prefixes the images' names.
# With COMPRESS=no the layers are plain and of any size, which the lab's emulated nodes import sooner.
set -euo pipefail
umask 022
here=$(dirname "$(readlink -f "$0")")
[ $# -ge 2 ] || { echo "usage: $0 BIN_DIR OUT_DIR [ARCH]" >&2 && exit 2; }
bin=$1 out=$2 arch=${3:-$(uname -m)}
registry=${REGISTRY:-localhost}
version=$(sed -n 's/^appVersion: //p' "$here/chart/Chart.yaml")
max_bytes=$((20 << 20))
gzip=gzip variable=
[ "${COMPRESS:-yes}" != no ] || gzip=

fail() {
    echo "image: $*" >&2
    exit 1
}

case $arch in
x86_64 | amd64) arch=amd64 machine=X86-64 ;;
aarch64 | arm64) arch=arm64 machine=AArch64 ;;
powerpc64le | ppc64le) arch=ppc64le machine=PowerPC64 ;;
riscv64gc | riscv64) arch=riscv64 machine=RISC-V ;;
s390x) machine=S/390 ;;
*) fail "unknown architecture '$arch'; use amd64, arm64, ppc64le, riscv64 or s390x" ;;
esac

for program in ferrule multus sriov sriovdp whereabouts; do
    [ -f "$bin/$program" ] || fail "$bin/$program is missing; \`make dist\` builds it"
    headers=$(LC_ALL=C readelf --file-header --program-headers "$bin/$program")
    grep -q "Machine:.*$machine" <<<"$headers" || fail "$bin/$program is not built for $arch"
    ! grep -q INTERP <<<"$headers" || fail "$bin/$program needs a libc, which the image lacks; \`make dist\` links statically"
done

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$out" "$work/layers"

pack() { tar --create --format=ustar --sort=name --mtime=@0 --owner=0 --group=0 --numeric-owner "$@"; }
digest() { sha256sum <"$1" | cut -d' ' -f1; }

# Packs the tree $work/$1 as a layer. Each program is its own, so that the images share them on a node.
layer() {
    (cd "$work/$1" && pack -- *) >"$work/layers/$1.tar"
    # This makes 3% less of them than gzip does.
    [ -z "$gzip" ] || libdeflate-gzip -12 <"$work/layers/$1.tar" >"$work/layers/$1.tar.gz"
}

# Adds the file $1 to the image being made, and prints its descriptor with the media type $2.
blob() {
    local hash
    hash=$(digest "$1")
    cp "$1" "$layout/blobs/sha256/$hash"
    jq -nc --arg type "application/vnd.oci.image.$2" --arg hash "$hash" --argjson size "$(stat -c%s "$1")" \
        '{mediaType: $type, digest: "sha256:\($hash)", size: $size}'
}

# [variable=NAME=VALUE] image NAME ENTRYPOINT PART...   A part is a program, or LINK=TARGET.
image() {
    local name=$1 entrypoint=$2 layers=() part layout=$work/$1.oci archive=$out/$1-$arch.tar
    mkdir -p "$layout/blobs/sha256"
    install -D -m 644 "$here/../LICENSE" "$work/$name.links/LICENSE"
    for part in "${@:3}"; do
        case $part in
        *=*)
            mkdir -p "$work/$name.links$(dirname "${part%=*}")"
            ln -s "${part#*=}" "$work/$name.links${part%=*}"
            ;;
        *) layers+=("$part") ;;
        esac
    done
    layer "$name.links"
    layers+=("$name.links")

    for part in "${layers[@]}"; do digest "$work/layers/$part.tar"; done |
        jq -Rnc --arg arch "$arch" --arg entrypoint "$entrypoint" --arg name "$name" --arg version "$version" \
            --arg variable "$variable" '{
            architecture: $arch, os: "linux",
            config: {Entrypoint: [$entrypoint], Env: ["PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", ($variable | select(. != ""))], WorkingDir: "/", Labels: {
                "org.opencontainers.image.title": $name,
                "org.opencontainers.image.version": $version,
                "org.opencontainers.image.licenses": "Apache-2.0"}},
            rootfs: {type: "layers", diff_ids: [inputs | "sha256:\(.)"]}}' >"$work/config"
    {
        blob "$work/config" config.v1+json
        for part in "${layers[@]}"; do blob "$work/layers/$part.tar${gzip:+.gz}" "layer.v1.tar${gzip:++gzip}"; done
    } | jq -sc '{schemaVersion: 2, mediaType: "application/vnd.oci.image.manifest.v1+json",
            config: .[0], layers: .[1:]}' >"$work/manifest"
    blob "$work/manifest" manifest.v1+json |
        jq -c --arg arch "$arch" --arg reference "$registry/$name:$version" '{schemaVersion: 2, manifests: [. + {
            platform: {architecture: $arch, os: "linux"},
            annotations: {"io.containerd.image.name": $reference, "org.opencontainers.image.ref.name": $reference}}]}' \
            >"$layout/index.json"
    echo '{"imageLayoutVersion":"1.0.0"}' >"$layout/oci-layout"

    pack --directory "$layout" oci-layout index.json blobs >"$work/archive"
    local size
    size=$(stat -c%s "$work/archive")
    [[ -z $gzip || $size -le $max_bytes ]] || fail "$name would be $size bytes, over the limit of 20 MiB"
    cp "$work/archive" "$archive.new"
    mv "$archive.new" "$archive"
    printf '%-56s %-48s %5d KiB\n' "$archive" "$registry/$name:$version" $((size >> 10))
}

for program in ferrule multus sriov sriovdp whereabouts; do
    install -D -m 755 "$bin/$program" "$work/$program/usr/bin/$program"
    layer $program
done

# ferrule tells the entry points apart by the names of these links.
upstream=/usr/src/multus-cni/bin
image ferrule /usr/bin/ferrule ferrule multus sriov sriovdp whereabouts
image ferrule-multus /thin_entrypoint ferrule multus \
    /entrypoint.sh=/thin_entrypoint /thin_entrypoint=/usr/bin/ferrule /install_multus=/usr/bin/ferrule \
    $upstream/multus=/usr/bin/multus $upstream/thin_entrypoint=/usr/bin/ferrule $upstream/install_multus=/usr/bin/ferrule
# As in upstream's Debian, /var/run is /run.
mkdir -p "$work/ferrule-multus-thick.links/run"
image ferrule-multus-thick $upstream/multus-daemon ferrule multus /var/run=/run /usr/bin/cp=/usr/bin/ferrule \
    /install_multus=/usr/bin/ferrule $upstream/multus=/usr/bin/multus $upstream/multus-shim=/usr/bin/multus \
    $upstream/multus-daemon=/usr/bin/ferrule $upstream/thin_entrypoint=/usr/bin/ferrule $upstream/install_multus=/usr/bin/ferrule
image ferrule-sriov-cni /entrypoint.sh ferrule sriov /entrypoint.sh=/sriov_entrypoint /sriov_entrypoint=/usr/bin/ferrule
image ferrule-sriov-device-plugin /entrypoint.sh sriovdp /entrypoint.sh=/usr/bin/sriovdp
# sriov-network-operator owns the plugin's arguments and variables, and lets its user choose only the image.
variable=FERRULE_FIXED_POOLS=true image ferrule-sriov-device-plugin-fixed /entrypoint.sh sriovdp /entrypoint.sh=/usr/bin/sriovdp
