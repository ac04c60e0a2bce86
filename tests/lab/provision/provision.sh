#!/usr/bin/env bash
# Fills the cache ($1) with what the lab runs on. Each part is rebuilt only when its recipe changes.
# With $2, only that part is built.
set -euo pipefail
here=$(dirname "$(readlink -f "$0")")
# shellcheck source=tests/lab/setup.sh
. "$here/../setup.sh"
mkdir -p "$1"
cache=$(readlink -f "$1") only=${2:-}
report_every=15

# Root removes these folders at will, so they must never be someone else's.
if [ ! -e "$cache/.ferrule-lab" ]; then
    for part in "$cache"/{tools,kubernetes,guest,nic-tools,run}*; do
        [ -e "$part" ] || continue
        echo "lab: $part is not the lab's; set FERRULE_CACHE to a new folder" >&2
        exit 1
    done
    touch "$cache/.ferrule-lab"
fi

# Prints the fingerprint of what a part is made from.
recipe() {
    local inputs=("$1.sh" ../setups/default.sh)
    [ "$1" != guest ] || inputs+=(init overlay kubernetes.sh)
    {
        find "${inputs[@]}" -type f -print0 | LC_ALL=C sort -z | xargs -0 cat
        [ "$1" != guest ] || cat "../setups/$setup.sh"
    } | sha256sum
}

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo --preserve-env=http_proxy,https_proxy,no_proxy "$@"; fi
}

# Private mounts and PIDs: an interrupted bootstrap leaves neither behind.
contained() {
    as_root unshare --mount --pid --fork --kill-child --mount-proc "$@"
}

# report WHAT LOG PID: shows the log's last line now and then, for as long as that process lives.
report() {
    SECONDS=0
    while sleep $report_every >/dev/null 2>&1 && kill -0 "$3" 2>/dev/null; do
        echo "lab: $1, after $SECONDS s: $(tail -n 1 "$2" | cut -c -70)"
    done
}

# build SCRIPT FOLDER WHAT [WRAPPER]: runs a part's script unless the cache holds its result.
build() {
    local script=$1 out=$cache/$2 what=$3 start=$SECONDS status=0 reporter
    shift 3
    [ "${only:-$script}" = "$script" ] || return 0
    [ "$(cat "$out.recipe" 2>/dev/null)" != "$(recipe "$script")" ] || return 0
    echo "lab: fetching $what into $out"
    as_root rm -rf --one-file-system "$out" "$out.recipe"
    mkdir "$out"
    report "$what" "$out.log" $$ 9>&- &
    reporter=$!
    "$@" env LAB_SETUP="$setup" bash -euo pipefail "$here/$script.sh" "$out" "$cache" "$here" >"$out.log" 2>&1 || status=$?
    kill $reporter
    if [ $status != 0 ]; then
        echo "lab: could not fetch $what. The end of $out.log:"
        tail -n 20 "$out.log" | sed 's/^/    /'
        echo "Check the network, any proxy and the free space in $cache, then run the command again."
        exit 1
    fi >&2
    recipe "$script" >"$out.recipe"
    echo "lab: fetched $what in $((SECONDS - start)) s"
}

cd "$here"
exec 9>"$cache/provision.lock"
flock --nonblock 9 || { echo "lab: waiting for another command that is filling $cache" && flock 9; }
build kubernetes "$kubernetes_part" "Kubernetes and Helm"
build guest "$guest_part" "the nodes' disk" contained
build tools "$tools_part" "QEMU and etcd" contained
# Only slow tests need these, and ask for them.
[ "$only" != nic-tools ] || build nic-tools nic-tools "testpmd, iperf3 and rping" contained
