#!/usr/bin/env bash
# A drumfire upload beside the kernel's own TCP, through a 20 Mbit/s `tbf` bottleneck between network
# namespaces made for the run. Needs root, iproute2 and iperf3.
#
#   tests/beside-tcp.sh target/release/drumfire [TCP_ALGORITHM] [SECONDS]
set -euo pipefail
drumfire=$(realpath "$1")
algorithm=${2:-cubic}
seconds=${3:-30}
client=df-client-$$ router=df-router-$$ server=df-server-$$
started=()

clean_up() {
  kill "${started[@]}" 2>/dev/null || true
  wait
  for namespace in "$client" "$router" "$server"; do ip netns delete "$namespace" || true; done
}
trap clean_up EXIT

# The queue is on a router, since TCP holds back from filling one on its own host.
ip netns add "$router"
ip netns exec "$router" sysctl -qw net.ipv4.ip_forward=1
subnet=0
for host in "$client" "$server"; do
  subnet=$((subnet + 1))
  ip netns add "$host"
  ip -n "$host" link set lo up
  ip -n "$host" link add wire type veth peer name "side$subnet" netns "$router"
  ip -n "$host" address add "10.77.$subnet.2/24" dev wire
  ip -n "$router" address add "10.77.$subnet.1/24" dev "side$subnet"
  ip -n "$host" link set wire gso_max_segs 1 up
  ip -n "$router" link set "side$subnet" up
  ip -n "$host" route add default via "10.77.$subnet.1"
done
tc -n "$router" qdisc add dev side2 root tbf rate 20mbit burst 3000 limit 100000

ip netns exec "$server" "$drumfire" serve --game echo --listen 10.77.2.2:7777 --set log.level=error >/dev/null &
started+=($!)
ip netns exec "$server" iperf3 --server --one-off --bind 10.77.2.2 >/dev/null &
started+=($!)
sleep 1

ip netns exec "$client" iperf3 --client 10.77.2.2 --congestion "$algorithm" --time "$seconds" --format m |
  awk -v name="$algorithm" '/receiver/ { print "TCP " name ": " $7 " Mbit/s" }' &
tcp=$!
ip netns exec "$client" "$drumfire" load 10.77.2.2:7777 --scenario bulk --seconds "$seconds" --json |
  grep -o '"goodput_mbit": *[0-9.]*' | awk -F: '{ printf "drumfire: %.2f Mbit/s\n", $2 }'
wait "$tcp"
