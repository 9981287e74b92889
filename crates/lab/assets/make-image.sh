#!/bin/sh
# Makes disk.img and core.img in the current directory, from overlay/ and sources.list.
# Usage: make-image.sh SUITE PACKAGES BOOT_KERNEL [OTHER_KERNEL...]
set -eu
suite=$1 packages=$2 boot_kernel=$3
shift 2
for kernel; do packages=$packages,linux-image-$kernel; done
uuid=0fed0fed-0000-4000-8000-000000000001
trap 'rm -rf --one-file-system root' EXIT

# The overlay goes in twice: its settings steer package scripts, which may also replace them.
# shellcheck disable=SC2016 # mmdebstrap expands $1 in hooks
mmdebstrap --mode=root --variant=apt --include="$packages" \
  --dpkgopt=force-confold \
  --essential-hook='cp -r overlay/. "$1"' \
  --customize-hook='cp -r overlay/. "$1"' \
  --customize-hook="chroot \"\$1\" sh /finish-image.sh $uuid $boot_kernel" \
  "$suite" root sources.list

rm -f root/finish-image.sh root/etc/dpkg/dpkg.cfg.d/99mmdebstrap
mv root/core.img core.img
mke2fs -q -t ext4 -U "$uuid" -E lazy_itable_init=0,lazy_journal_init=0 -d root disk.img 6G
