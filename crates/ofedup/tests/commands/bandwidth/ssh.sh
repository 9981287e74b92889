#!/bin/sh
# A stand-in for ssh. It runs the real agent with the node's sysfs, this machine's programs, and a
# network of its own. With SHARE_PIDS set, the node's processes do not end with its agent.
while [ "$1" != -- ]; do shift; done
[ -d "nodes/$2" ] || { echo "no route to $2" >&2; exit 255; }
if [ -n "${SHARE_PIDS:-}" ]; then pids=--new-session; else pids=--unshare-pid; fi
exec bwrap --unshare-net "$pids" --ro-bind /usr /usr --symlink usr/bin /bin --symlink usr/lib /lib \
  --symlink usr/lib64 /lib64 --proc /proc --dev /dev --bind nodes /nodes --ro-bind "nodes/$2/sys" /sys \
  --setenv NODE "$2" --setenv PATH "/nodes/$2/bin:/usr/bin" --ro-bind "$AGENT" /ofedup /ofedup agent serve
