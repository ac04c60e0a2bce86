#!/usr/bin/env bash
# Names all that this machine lacks for the lab, each with its fix. Usage: preflight.sh CACHE TARGET_DIR
set -uo pipefail
cache=$1 target=$2
memory_gib=6 first_disk_gib=10 later_disk_gib=3
lacks=0

lack() {
    printf 'This machine lacks %s.\n    Fix: %s\n' "$1" "$2" >&2
    lacks=1
}

[ "$(uname -sm)" = "Linux x86_64" ] ||
    lack "x86-64 Linux: it is $(uname -sm)" "use an x86-64 virtual machine with Debian or Ubuntu."

wanted=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' "$(dirname "$0")/../Cargo.toml")
if ! read -r _ version _ < <(cargo --version >/dev/null 2>&1 && rustc --version); then
    lack "Rust $wanted" "install rustup, run \`rustup default stable\`, and open a new shell."
elif ! printf '%s\n' "$wanted" "$version" | sort --version-sort --check=quiet; then
    lack "Rust $wanted: it has $version" "run \`rustup update stable\` and \`rustup default stable\`."
fi

free_kib=$(awk '$1 == "MemAvailable:" { print $2 }' /proc/meminfo)
limit=$(cat "/sys/fs/cgroup$(sed -n 's/^0:://p' /proc/self/cgroup)/memory.max" 2>/dev/null)
[[ ! $limit =~ ^[0-9]+$ ]] || ((limit >> 10 > free_kib)) || free_kib=$((limit >> 10))
# A lab that is up has its memory already.
grep -qsF "$(realpath -m "$cache")/run/lab" /proc/[0-9]*/cmdline || ((free_kib >> 20 >= memory_gib)) ||
    lack "$memory_gib GiB of free memory: it has $((free_kib >> 10)) MiB" "end other programs, or give the machine 8 GiB."

# check_disk FOLDER VARIABLE
check_disk() {
    local existing=$1 needed=$later_disk_gib free
    [ -d "$1" ] || needed=$first_disk_gib
    until [ -d "$existing" ]; do existing=$(dirname "$existing"); done
    free=$(df --block-size=1M --output=avail "$existing" | tail -n 1)
    ((free >> 10 >= needed)) ||
        lack "$needed GiB of disk for $1: $((free)) MiB are free" "make room, or set $2 to a folder on a larger disk."
}
check_disk "$cache" FERRULE_CACHE
check_disk "$target" CARGO_TARGET_DIR

as_root=()
[ "$(id -u)" = 0 ] || as_root=(sudo)
if ! "${as_root[@]}" true 2>/dev/null; then
    lack "root for $(id -un)" "run this as root, or install sudo and let this user use it."
elif ! refusal=$("${as_root[@]}" unshare --net --pid --fork --mount-proc true 2>&1); then
    lack "network, mount and PID namespaces ($refusal)" "use a virtual machine, or start this container with --privileged."
# In a namespace of its own, so that no link of this machine changes. The lab installs `ip` later if need be.
elif ! refusal=$("${as_root[@]}" unshare --net sh -ec 'test -c /dev/net/tun || { echo there is no /dev/net/tun; exit 1; }
        : <>/dev/net/tun
        ! command -v ip >/dev/null || { ip tuntap add tap0 mode tap; ip link add br0 type bridge; }' 2>&1); then
    lack "tap devices or bridges ($refusal)" "run \`modprobe --all tun bridge\` as root; in a container, pass /dev/net/tun in."
fi
exit $lacks
