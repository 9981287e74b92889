#!/bin/sh
# Written by ofedup from the cluster file. Changes here will be lost.
# Gives RDMA devices their declared names. udev runs it whenever a device appears, after
# rdma-core's own rule may have renamed that device.
# Usage: name-devices.sh ID=NAME...   An ID is a PCI address, or the GUID of a software device.
PATH=/usr/sbin:/usr/bin:/sbin:/bin
exec 9<"$0"
flock 9
cd /sys/class/infiniband || exit
for pair; do
  id=${pair%=*} name=${pair#*=}
  for device in *; do
    slot=$(readlink "$device/device")
    [ "${slot##*/}" = "$id" ] || [ "$(cat "$device/node_guid")" = "$id" ] || continue
    [ "$device" != "$name" ] || break
    # The kernel may have given the name to another device first.
    [ ! -e "$name" ] || rdma dev set "$name" name "was_${name}_$$"
    rdma dev set "$device" name "$name"
    break
  done
done
