#!/usr/bin/env bash
# Installs whichever Debian or Ubuntu packages of the named groups are missing.
set -euo pipefail

declare -A groups=(
    [arm64]="gcc-aarch64-linux-gnu libc6-dev-arm64-cross"
    [build]="gcc libc6-dev make"
    [ci]="rsync"
    [fuzz]="g++"
    [image]="binutils jq libdeflate-tools"
    [lab]="ca-certificates cpio curl debian-archive-keyring e2fsprogs iproute2 jq kmod mmdebstrap openssh-client openssl time xz-utils"
    [lint]="ansible-core ansible-lint git shellcheck"
)

missing=()
for group in "$@"; do
    for package in ${groups[$group]}; do
        [ "$(dpkg-query --show --showformat '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] ||
            missing+=("$package")
    done
done
[ ${#missing[@]} != 0 ] || exit 0

if ! command -v apt-get >/dev/null; then
    echo "This is no Debian or Ubuntu; assuming that it has the equivalents of: ${missing[*]}"
    exit 0
fi
echo "Installing with apt-get: ${missing[*]}"
apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
[ "$(id -u)" = 0 ] || apt=(sudo "--preserve-env=http_proxy,https_proxy,no_proxy" "${apt[@]}")
# One broken third-party source must not stop an install from the others.
"${apt[@]}" update || true
"${apt[@]}" install --yes --no-install-recommends "${missing[@]}" >/dev/null
