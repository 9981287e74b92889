#!/bin/sh
# Written by ofedup. Sets the QoS of a RoCE port, after putting back what it set before.
# Usage: qos.sh INTERFACE [trust=pcp | dscp-prio=26:3] [pfc=3,4] [ecn=3] [class=106]
set -eu
PATH=$PATH:/usr/sbin:/usr/bin:/sbin:/bin
interface=$1
shift
net=/sys/class/net/$interface
# The commands that give the port its earlier values again. Like those values, they end with the boot.
undo=/run/ofedup-qos/$interface
mkdir -p "${undo%/*}"
if [ -e "$undo" ]; then
  sh "$undo" || true
  rm "$undo"
fi

# put FILE VALUE [VALUE_THAT_UNDOES]
put() {
  echo "echo '${3:-$(cat "$1")}' >'$1'" >>"$undo"
  echo "$2" >"$1"
}

save_dscp_map() {
  entries=$(dcb -N app show dev "$interface" dscp-prio)
  echo "dcb app flush dev $interface dscp-prio" >>"$undo"
  [ -z "$entries" ] || echo "dcb app add dev $interface $entries" >>"$undo"
}

# Prints the port's directory. Its RDMA device may appear later than the interface.
find_port() {
  for _ in $(seq 120); do
    for file in /sys/class/infiniband/*/ports/*/gid_attrs/ndevs/0; do
      if [ "$(cat "$file" 2>/dev/null)" = "$interface" ]; then echo "${file%/gid_attrs/*}" && return; fi
    done
    sleep 1
  done
  echo "$interface has no RDMA port" >&2
  return 1
}

set_class() {
  # udev may be about to rename the device, and configfs goes by its name.
  find_port >/dev/null
  udevadm settle || true
  directory=$(find_port)
  port=${directory##*/} device=${directory%/ports/*}
  modprobe rdma_cm
  grep -q ' /sys/kernel/config ' /proc/mounts || mount -t configfs configfs /sys/kernel/config
  # The value outlasts this directory, which would keep rdma_cm from being unloaded.
  group=/sys/kernel/config/rdma_cm/${device##*/}
  mkdir -p "$group"
  echo "mkdir -p '$group'; rm -f '$undo.tos'" >>"$undo"
  put "$group/ports/$port/default_roce_tos" "$1"
  echo "rmdir '$group'" >>"$undo"
  cat "$group/ports/$port/default_roce_tos" >"$undo.tos"
  rmdir "$group"
  # Only NVIDIA's driver has this. It also covers programs that do without the connection manager.
  if [ -e "$device/tc/$port/traffic_class" ]; then
    before=$(sed -n 's/^Global tclass=//p' "$device/tc/$port/traffic_class")
    put "$device/tc/$port/traffic_class" "$1" "${before:-tclass=-1}"
  fi
}

for setting; do
  value=${setting#*=}
  case $setting in
    # The driver trusts DSCP for as long as its map has an entry.
    trust=pcp)
      save_dscp_map
      dcb app flush dev "$interface" dscp-prio
      ;;
    dscp-prio=*)
      save_dscp_map
      # mlx5 drops the old entry by itself, so the first call can fail when it has done its work.
      dcb app replace dev "$interface" dscp-prio "$value" 2>/dev/null ||
        dcb app replace dev "$interface" dscp-prio "$value"
      ;;
    pfc=*)
      before=$(dcb pfc show dev "$interface" prio-pfc)
      echo "dcb pfc set dev $interface $before" >>"$undo"
      # shellcheck disable=SC2046 # one word for each priority
      dcb pfc set dev "$interface" prio-pfc all:off $(echo "$value" | sed 's/none//; s/[0-7]/&:on/g; s/,/ /g')
      ;;
    ecn=*)
      for priority in 0 1 2 3 4 5 6 7; do
        case $value in *$priority*) state=1 ;; *) state=0 ;; esac
        put "$net/ecn/roce_np/enable/$priority" $state
        put "$net/ecn/roce_rp/enable/$priority" $state
      done
      ;;
    class=*) set_class "$value" ;;
  esac
done
