#!/bin/sh
# A double of ib_write_bw and ib_write_lat, after perftest 4.5's src/perftest_communication.c and
# src/perftest_parameters.c. The server listens on -p, and the client is given the server's name.
# With --output, the client prints one number. Here that is the lower of the two nodes' `speed`.
node=/nodes/${NODE:?}
echo "$* on $(sed -n 's/^Cpus_allowed_list:\t//p' /proc/self/status)" >>"$node/calls"
while [ $# -gt 0 ]; do
  case $1 in -p) port=$2 ;; --) server=$2 ;; esac
  shift
done
echo $$ >>"$node/pids"
[ -n "${server:-}" ] || exec socat -u "TCP4-LISTEN:$port" /dev/null
[ ! -e "$node/hangs" ] || { trap '' TERM; exec sleep 600; }
case $0 in
  *_lat) echo 1.750000 ;;
  *) sort -n "$node/speed" "/nodes/$server/speed" | head -1 ;;
esac
