#!/usr/bin/env bash
# Builds programs, and has the lab use them from now on. Usage: build.sh PROFILE CPU PROGRAM...
# They are static, because CNI plugins run on the node's C library, which may be older than the builder's.
set -euo pipefail
profile=$1 cpu=$2
shift 2
target=${cpu/%riscv64/riscv64gc}-unknown-linux-gnu
out=${CARGO_TARGET_DIR:-target}/$target/$profile
export RUSTFLAGS='-C target-feature=+crt-static'
options=()

# Makes Rust's standard library available for the target.
find_std() {
    [ ! -d "$(rustc --print target-libdir --target "$target")" ] || return 0
    ! rustup target add "$target" || return 0
    if ! command -v micromamba >/dev/null; then
        echo "Rust has no standard library for $target. Run \`rustup target add $target\`." >&2
        exit 1
    fi
    local version sources
    read -r _ version _ < <(rustc --version)
    sources=$FERRULE_CACHE/rust-src-$version
    echo "Building Rust's standard library for $target from conda-forge's sources"
    [ -d "$sources/env/lib" ] || micromamba create --quiet --yes --root-prefix "$sources" --prefix "$sources/env" \
        --override-channels --channel conda-forge "rust-src=$version"
    # Cargo has no stable way to do this, and no other way to find sources outside the toolchain.
    export RUSTC_BOOTSTRAP=1 __CARGO_TESTS_ONLY_SRC_ROOT=$sources/env/lib/rustlib/src/rust/library
    options=(-Zbuild-std)
}

if [ "$cpu" != "$(uname -m)" ]; then
    [[ $cpu != aarch64 || -n ${LINKER:-} ]] || scripts/packages.sh arm64
    RUSTFLAGS+=" -C linker=${LINKER:-$cpu-linux-gnu-gcc}"
    find_std
fi

echo "Building $* for $cpu, with the $profile profile"
# The whole workspace is always selected, so that its dependencies are built once.
cargo build --locked --profile "$profile" --target "$target" --workspace "${options[@]}" "${@/#/--bin=}"

mkdir -p dist
ln -sfn --relative "$out" dist/lab-bin
[[ $cpu != "$(uname -m)" || " $* " != *" lab "* ]] || install "$out/lab" dist/
