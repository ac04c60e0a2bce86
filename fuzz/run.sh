#!/usr/bin/env bash
# Fuzzes each target in turn, or those named. Usage: run.sh [SECONDS] [TARGET...]
set -euo pipefail
cd "$(dirname "$0")/.."

seconds=120
if [[ ${1:-} =~ ^[0-9]+$ ]]; then
    seconds=$((10#$1))
    shift
fi
mapfile -t known < <(ls fuzz/seeds)
targets=("${@:-${known[@]}}")
for target in "${targets[@]}"; do
    if [[ ! $target =~ ^[a-z-]+$ || ! -d fuzz/seeds/$target ]]; then
        echo "There is no target $target. Choose from: ${known[*]}" >&2
        exit 2
    fi
done

work=${FERRULE_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/ferrule}/fuzz
host=$(rustc --print host-tuple)
scripts/packages.sh build fuzz

# cargo-fuzz's instrumentation without a sanitizer, which stable Rust lacks.
flags=(--cfg fuzzing -Cpasses=sancov-module)
for option in level=4 inline-8bit-counters pc-table trace-compares; do
    flags+=("-Cllvm-args=-sanitizer-coverage-$option")
done
# Only what the targets spend their time in is worth optimising.
optimised=()
for package in serde_json indexmap ferrule-{cni,device-plugin,fuzz,ipam,json,kubelet,link,multus,sriov,whereabouts}; do
    optimised+=(--config "profile.dev.package.$package.opt-level=1")
done
# Naming the target keeps the flags away from build scripts.
RUSTFLAGS=${flags[*]} CARGO_INCREMENTAL=0 cargo build --locked --package ferrule-fuzz --features libfuzzer \
    --target "$host" --target-dir "$work/target" "${optimised[@]}"

status=0
for target in "${targets[@]}"; do
    mkdir -p "$work/corpus/$target" "$work/finds"
    log=$work/$target.log
    # To libFuzzer no time means for ever.
    length=-max_total_time=$seconds
    [ "$seconds" != 0 ] || length=-runs=0
    if FUZZ_TARGET=$target "$work/target/$host/debug/fuzz" "$length" -max_len=4096 -timeout=10 -rss_limit_mb=512 \
        -dict=fuzz/words.dict -artifact_prefix="$work/finds/$target-" \
        "$work/corpus/$target" "fuzz/seeds/$target" 2>"$log"; then
        echo "$target: $(tail -n 1 "$log")"
    else
        echo "$target: FAILED; all of it is in $log"
        tail -n 20 "$log"
        status=1
    fi
done
exit "$status"
