#!/bin/bash
# The first process of the virtual machine of .ci/drivers. The server has the cards `igb` and `virtio`.
# Each is joined to one of the same name and make in the namespace `players`.
/bin/busybox --install -s /bin 2>/dev/null
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mkdir -p /var /etc && ln -s /run /var/run
while read -r module; do insmod "/modules/$module"; done </modules/order

players() { ip netns exec players "$@"; }
both() { "$@" && players "$@"; }
# link DEVICE NETWORK [THE PLAYERS' DEVICE]: the server is host 1 there.
link() {
    ip address add "$2.1/24" dev "$1" && ip link set "$1" up
    players ip address add "$2.2/24" dev "${3:-$1}" && players ip link set "${3:-$1}" up
    host=$2.1
    eventually reachable
}
reachable() { players ping -c 1 -W 1 "$host" >/dev/null; }
eventually() {
    for _ in $(seq 100); do if "$@"; then return; else sleep 0.3; fi; done
    echo "never: $*" && false
}

serve() {
    local settings=(--set network.backend=xdp --set metrics.listen=127.0.0.1:9100) setting
    for setting; do settings+=(--set "$setting"); done
    drumfire serve --game echo --listen 0.0.0.0:7777 "${settings[@]}" >/tmp/server.log 2>&1 &
    server=$!
    eventually logged 'listening on'
    # A card may reset itself for XDP.
    eventually reachable
}
logged() { grep -q "$1" /tmp/server.log; }
metric() { wget -qO- http://127.0.0.1:9100/metrics | awk -v name="$1" '$1 == name { print $2 }'; }
seen_by_kernel() { awk '$1 == "Udp:" && $2 ~ /^[0-9]/ { print $2 }' /proc/net/snmp; }

# `load` checks each message. `bulk` fills the datagrams to the server, and `messages` those from it too.
load() { players drumfire load "$host" --scenario "$1" --players "$2" --seconds 2 >/tmp/load.log 2>&1; }
play() {
    load bulk 1
    load messages 2
    before_ticks=$(seen_by_kernel)
    load latency 8
}
# Beneath a bond or a VLAN, the card may join a burst of datagrams, which only the kernel can part. So
# `stacked_xdp` judges by the last 960, which come a tick apart. In generic mode the program knows a joined
# frame by its checksum, and so also leaves the kernel one datagram in 65,536, of the thousands here.
plays_by() {
    local before
    before=$(seen_by_kernel)
    play
    case $1 in
    xdp) [ "$(seen_by_kernel)" = "$before" ] ;;
    generic_xdp) [ "$(seen_by_kernel)" -lt $((before + 10)) ] ;;
    stacked_xdp) [ "$(seen_by_kernel)" -lt $((before_ticks + 100)) ] ;;
    kernel) [ "$(seen_by_kernel)" -gt $((before_ticks + 500)) ] ;;
    esac
}
# Full-sized frames reach the host's own stack, on several flows and so on every queue.
host_is_served() {
    players ping -c 1 -W 5 -s "${1:-1472}" "$host" >/dev/null ||
        players ping -c 1 -W 5 -s "${1:-1472}" "$host" >/dev/null
    for port in 8001 8002 8003 8004; do
        nc -l -p $port -e sh -c 'head -c 200000 >/tmp/upload' &
        eventually grep -q ":$(printf %X $port) " /proc/net/tcp /proc/net/tcp6
        players timeout 20 bash -c "head -c 200000 /dev/zero >/dev/tcp/$host/$port"
        timeout 20 sh -c "while [ \"\$(wc -c </tmp/upload)\" != 200000 ]; do sleep 0.1; done"
        rm /tmp/upload
    done
}
junk() { players bash -c "dd if=/dev/zero bs=100 count=$1 >/dev/udp/$host/7777" 2>/dev/null; }

zero_copy() {
    link "$1" 10.0.0
    serve network.receive_buffer=1MiB
    logged 'mode=Driver zero_copy=true'
    plays_by xdp
    host_is_served

    kill -STOP "$server"
    for _ in $(seq 12); do junk 1500; done
    host_is_served
    kill -CONT "$server"
    [ "$(metric 'drumfire_datagrams_dropped_total{cause="kernel"}')" -gt 1000 ]
    plays_by xdp

    : >/tmp/flooding
    while [ -e /tmp/flooding ]; do junk 500; done &
    local flood=$!
    host_is_served
    rm /tmp/flooding
    wait $flood
}

forced_modes() {
    link "$1" 10.0.0
    for mode in copy:Driver generic:Generic; do
        serve "network.xdp_mode=${mode%:*}"
        logged "mode=${mode#*:} zero_copy=false"
        play
        host_is_served
        kill "$server" && wait "$server"
    done
}

bond() {
    ip link add bond type bond mode active-backup miimon 100
    ip link set "$1" master bond
    link bond 10.0.0 "$1"
    serve
    plays_by stacked_xdp
    host_is_served
}

vlan() {
    link "$1" 10.0.0
    both ip link add vlan link "$1" type vlan id 5
    link vlan 10.0.5
    serve network.device=vlan
    plays_by stacked_xdp
    kill "$server" && wait "$server"

    serve "network.device=$1"
    plays_by kernel
    host_is_served
    host=10.0.0.1
    plays_by xdp
    # Tagged frames are the kernel's even if they are for the card's own address.
    players ip route add 10.0.0.1/32 dev vlan
    plays_by kernel
}

jumbo() {
    both ip link set "$1" mtu 9000
    link "$1" 10.0.0
    serve
    logged "refused XDP.*ip link set $1 mtu 1500"
    plays_by generic_xdp
    host_is_served 8972
}

# QEMU's igb loses whatever is sent with segmentation offload.
sockets() {
    link "$1" 10.0.0
    [ "$1" != igb ] || players ethtool -K "$1" tx on >/dev/null
    serve network.backend=auto
    plays_by kernel
    [ "$1" != igb ] || [ "$(metric drumfire_gso_fallbacks_total)" -gt 0 ]
}

reset() {
    killall -9 drumfire nc
    rm -f /tmp/flooding /tmp/*.log
    both ip link delete vlan
    ip link delete bond
    for device in igb virtio; do
        both ip link set $device down mtu 1500
        both ip address flush dev $device
    done
    # Frames then arrive finished, as they do across a cable.
    players ethtool -K "$1" tx off
    ethtool -K "$1" rxvlan on
} &>/dev/null

ip netns add players
both ip link set lo up
for device in /sys/class/net/eth*; do
    read -r card <"$device/address" && card=${card: -1}
    name=igb
    [ "$card" -lt 2 ] || name=virtio
    if [ $((card % 2)) = 0 ]; then
        ip link set "${device##*/}" name $name
    else
        ip link set "${device##*/}" netns players && players ip link set "${device##*/}" name $name
    fi
done

passed=0 failed=0
for test in zero_copy forced_modes bond vlan jumbo sockets; do
    for card in igb virtio; do
        [[ ${test}_$card =~ ${cases:?} ]] || continue
        reset $card
        began=$SECONDS
        (
            set -eE
            trap 'echo "line $LINENO: $BASH_COMMAND"' ERR
            $test $card
        ) &
        running=$!
        (sleep 180 && echo "it hangs:" && ps -o stat,args && kill -9 $running) &
        watchdog=$!
        if wait $running; then
            passed=$((passed + 1))
            echo "${test}_$card: passed in $((SECONDS - began)) s"
        else
            failed=$((failed + 1))
            grep -v "INFO player" /tmp/*.log
            echo "${test}_$card: FAILED"
        fi
        kill $watchdog 2>/dev/null
    done
done
[ $failed != 0 ] || [ $passed = 0 ] || echo "every case passed"
poweroff -f
