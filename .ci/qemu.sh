# shellcheck shell=bash
# Sourced by the checks that run in a virtual machine with no way out.

# shellcheck source=.ci/harness.sh
. "$(dirname "${BASH_SOURCE[0]}")/harness.sh"
need ip=iproute2 modprobe=kmod cpio strip=binutils

# Zero-copy on igb and virtio_net takes a newer kernel and QEMU than Debian's stable release has.
# They are unpacked from its unstable suite, and nothing of that is installed.
unstable=$target/tools/debian-unstable
if [ ! -d "$unstable" ]; then
    mkdir -p "$work/apt/"{state/lists/partial,cache/archives/partial,root}
    : >"$work/apt/status"
    keyring=/usr/share/keyrings/debian-archive-keyring.gpg
    echo "deb [signed-by=$keyring] http://deb.debian.org/debian sid main" >"$work/apt/sources.list"
    apt=(apt-get -qq -o APT::Sandbox::User="$(id -un)" -o Debug::NoLocking=1
        -o Dir::Etc::SourceList="$work/apt/sources.list" -o Dir::Etc::SourceParts=-
        -o Dir::State="$work/apt/state" -o Dir::State::status="$work/apt/status" -o Dir::Cache="$work/apt/cache")
    "${apt[@]}" update
    "${apt[@]}" install --yes --download-only --no-install-recommends qemu-system-x86 busybox-static linux-image-amd64
    for package in "$work"/apt/cache/archives/*.deb; do dpkg-deb --extract "$package" "$work/apt/root"; done
    ln -s usr/lib "$work/apt/root/lib"
    depmod --basedir "$work/apt/root" "$(basename "$work"/apt/root/usr/lib/modules/*)"
    mkdir -p "$target/tools"
    mv "$work/apt/root" "$unstable"
fi
kernel=$(basename "$unstable"/usr/lib/modules/*)

guest=$work/guest
mkdir -p "$guest"/{bin,dev,modules,proc,run,sys,tmp}
cp "$unstable/usr/bin/busybox" "$guest/bin"

# install_in_guest PROGRAM...: with the libraries that they need.
install_in_guest() {
    local program
    for program; do
        strip -o "$guest/bin/$(basename "$program")" "$program"
        ldd "$program" | grep -o '/[^ ]*' | xargs cp --dereference --parents --target-directory "$guest"
    done
}

# boot INIT VARIABLES QEMU_OPTION...: runs the script as the first process, and copies what it prints
# to $work/console.
boot() {
    local libraries=$unstable/usr/lib/x86_64-linux-gnu
    cp "$1" "$guest/init"
    (cd "$guest" && find . | cpio --quiet --create --format newc) >"$work/initramfs"
    echo "Linux $kernel"
    QEMU_MODULE_DIR=$libraries/qemu timeout --foreground 900 "$libraries/ld-linux-x86-64.so.2" --library-path "$libraries" \
        "$unstable/usr/bin/qemu-system-x86_64" -L "$unstable/usr/share/qemu" -L "$unstable/usr/share/seabios" \
        -machine q35 -accel tcg -cpu max -nodefaults -display none -serial stdio -no-reboot "${@:3}" \
        -kernel "$unstable/usr/lib/modules/$kernel/vmlinuz" -initrd "$work/initramfs" \
        -append "console=ttyS0 loglevel=1 panic=-1 $2" </dev/null 2>"$work/qemu.log" | tee "$work/console" || true
}
