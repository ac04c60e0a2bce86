#!/usr/bin/env bash
# Fills the cache ($1) with what the lab runs on. Each part is rebuilt only when its recipe changes.
# With $2, only that part is built.
set -euo pipefail
here=$(dirname "$(readlink -f "$0")")
mkdir -p "$1"
cache=$(readlink -f "$1") only=${2:-}

# Root removes these folders at will, so they must never be someone else's.
if [ ! -e "$cache/.ferrule-lab" ]; then
    for part in tools kubernetes guest run; do
        [ -e "$cache/$part" ] || continue
        echo "lab: $cache/$part is not the lab's; set FERRULE_CACHE to a new folder" >&2
        exit 1
    done
    touch "$cache/.ferrule-lab"
fi

# Prints the fingerprint of the files that a part is made from.
recipe() {
    local inputs=("$1.sh")
    [ "$1" != guest ] || inputs+=(init overlay kubernetes.sh)
    (cd "$here" && find "${inputs[@]}" -type f -print0 | LC_ALL=C sort -z | xargs -0 sha256sum | sha256sum)
}

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo --preserve-env=http_proxy,https_proxy,no_proxy "$@"; fi
}

# Runs a part's script unless the cache holds its result. $3... is a wrapper for the script.
build() {
    local part=$1 what=$2 log=$cache/$1.log
    shift 2
    [ "${only:-$part}" = "$part" ] || return 0
    [ "$(cat "$cache/$part.recipe" 2>/dev/null)" != "$(recipe "$part")" ] || return 0
    echo "lab: fetching $what into $cache/$part (log: $log)"
    as_root rm -rf --one-file-system "$cache/$part" "$cache/$part.recipe"
    mkdir "$cache/$part"
    if ! "$@" bash -euo pipefail "$here/$part.sh" "$cache/$part" "$cache" "$here" >"$log" 2>&1; then
        tail -n 20 "$log" >&2
        echo "lab: could not build '$part'; the full log is $log" >&2
        exit 1
    fi
    recipe "$part" >"$cache/$part.recipe"
}

# Private mounts and PIDs: an interrupted bootstrap leaves neither behind.
contained() {
    as_root unshare --mount --pid --fork --kill-child --mount-proc "$@"
}

exec 9>"$cache/provision.lock"
flock 9
build tools "QEMU and etcd from Debian 13" contained
build kubernetes "Kubernetes and Helm"
build guest "the nodes' disk: Debian 13, containerd and the CNI plugins" contained
