# shellcheck shell=bash
# Sourced by the checks beside it: installs their tools, and starts and stops their servers.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
# shellcheck disable=SC2034 # The checks use it.
drumfire=$target/debug/drumfire
PATH=$target/tools/bin:$target/tools/usr/bin:$target/tools/usr/sbin:$PATH:/usr/sbin

work=$(mktemp -d)
started=()
finish() {
    kill "${started[@]}" 2>/dev/null || true
    wait
    rm -rf "$work"
}
trap finish EXIT

fail() {
    tail -n 20 "$work"/*.log >&2 2>/dev/null || true
    echo "$0: $*" >&2
    exit 1
}

apt_as_root() {
    local as_root=()
    [ "$(id -u)" = 0 ] || as_root=(sudo)
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get -qq -o DPkg::Lock::Timeout=300 -o Dpkg::Use-Pty=0 "$@"
}

# need COMMAND[=PACKAGE]...: installs the Debian package of each command that is missing.
need() {
    local tool missing=()
    for tool; do
        hash "${tool%=*}" 2>/dev/null || missing+=("${tool#*=}")
    done
    [ "${#missing[@]}" -gt 0 ] || return 0
    apt_as_root update
    apt_as_root install --yes --no-install-recommends "${missing[@]}" >/dev/null
}

# unpack PACKAGE: puts a Debian package's programs on the path without installing it, so that it
# starts no service and replaces no other package.
unpack() {
    apt_as_root update &&
        (cd "$work" && apt-get -qq -o APT::Sandbox::User="$(id -un)" download "$1") &&
        mkdir -p "$target/tools" &&
        dpkg-deb --extract "$work/$1"_*.deb "$target/tools" &&
        hash -r
}

# The examples bring in the features that `cargo test` builds with, so its work is reused.
build() {
    cargo build --quiet --workspace --lib --bins --examples
}

# start NAME COMMAND...: runs it in the background, where it ends even if the check is killed.
start() {
    : >"$work/$1.log"
    timeout --foreground 300 "${@:2}" >"$work/$1.log" 2>&1 &
    started+=($!)
}

# serve NAME COMMAND...: starts a server, and sets `address` from its "listening on" line.
serve() {
    start "$@"
    for _ in $(seq 600); do
        address=$(sed -En 's/^.*listening on .*[: ]([0-9]+)\r?$/127.0.0.1:\1/p;T;q' "$work/$1.log")
        [ -z "$address" ] || return 0
        kill -0 "${started[-1]}" 2>/dev/null || break
        sleep 0.1
    done
    fail "$1 did not start"
}

# Sets `ticket_key` to a new key, and writes it to $work/ticket.key.
make_ticket_key() {
    ticket_key=drumfire-ticket-key-1-$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')
    (umask 077 && echo "$ticket_key" >"$work/ticket.key")
}

# from_conda PREFIX PACKAGE: unpacks one of conda-forge's packages, where micromamba is at hand.
from_conda() {
    hash micromamba 2>/dev/null &&
        micromamba create --quiet --yes --no-deps --prefix "$1" --channel conda-forge "$2"
}

# Fetches Rust's standard library for another target: the toolchain's, or else conda-forge's, or else
# rustup's, or else one built from conda-forge's copy of its source. Sets `sysroot` if rustc must be
# told where it is.
std_for() {
    local triple=$1 version source
    sysroot=
    [ ! -d "$(rustc --print sysroot)/lib/rustlib/$triple" ] || return 0
    version=$(rustc --version | cut -d' ' -f2)
    sysroot=$target/tools/rust-std-$triple-$version
    [ ! -d "$sysroot/lib/rustlib/$triple" ] || return 0
    from_conda "$sysroot" "rust-std-$triple=$version" &>/dev/null && return
    timeout 120 rustup target add "$triple" && sysroot= && return

    source=$target/tools/rust-src-$version
    [ -d "$source/lib" ] || from_conda "$source" "rust-src=$version" ||
        fail "this needs rustup or micromamba to fetch std for $triple"
    cargo new --quiet --vcs none --lib "$work/empty"
    RUSTC_BOOTSTRAP=1 __CARGO_TESTS_ONLY_SRC_ROOT=$source/lib/rustlib/src/rust/library \
        RUSTFLAGS=-Cembed-bitcode=yes cargo build --quiet --release -Zbuild-std=std,panic_abort \
        --manifest-path "$work/empty/Cargo.toml" --target "$triple" --target-dir "$work/std"
    mkdir -p "$sysroot/lib/rustlib/$triple/lib"
    cp "$work/std/$triple"/release/deps/*.rlib "$sysroot/lib/rustlib/$triple/lib"
    rm -r "$work/empty"
}

# Builds the browser client, and then the program with it inside. Arguments name further examples.
build_with_web_client() {
    local sysroot example
    need clang
    std_for wasm32-unknown-unknown
    local cargo=(env "CARGO_TARGET_DIR=$target/web-client" CARGO_TERM_QUIET=true
        ${sysroot:+"CARGO_TARGET_WASM32_UNKNOWN_UNKNOWN_RUSTFLAGS=--sysroot=$sysroot"} cargo)
    "${cargo[@]}" web-client >/dev/null
    for example; do "${cargo[@]}" web-client --example "$example" >/dev/null; done
    build
}

# in_namespace COMMAND...: runs it where there is only a loopback device.
in_namespace() {
    local unshare=(unshare --net)
    [ "$(id -u)" = 0 ] || unshare+=(--map-root-user)
    "${unshare[@]}" sh -c 'ip link set lo up && exec "$@"' - "$@"
}

# Lints packages for another target. Nothing is linked or run.
check_for() {
    local triple=$1 sysroot ring flags=()
    shift
    std_for "$triple"
    [ -z "$sysroot" ] || flags=(--config "target.$triple.rustflags=['--sysroot=$sysroot']")
    # ring's build script only compiles C and assembly, which needs that target's C compiler and which
    # a type check never reads. Cargo skips a build script whose `links` name is configured.
    ring=$(cargo pkgid ring)
    ring=${ring##*@}
    cargo clippy --quiet --config "target.$triple.ring_core_${ring//./_}_.rustc-link-lib=[]" \
        "${flags[@]}" --target "$triple" "$@" -- -D warnings
}
