#!/bin/sh
# Makes made-up packages in the current directory: old/ for the node, new/ for the release, and
# later/ for the distribution's next updates.
set -eu

file() {
  mkdir -p "$(dirname "tree/$1")"
  printf '%b' "${2:-}" >"tree/$1"
}

# pack FOLDER NAME VERSION [LINE...]: takes what is in tree/. The lines end the spec's preamble.
pack() {
  folder=$1 name=$2 version=$3
  shift 3
  mkdir -p tree
  printf '%s\n' "Name: $name" "Version: $version" "Release: 1" "Summary: made <up> & so on" \
    "License: none" "BuildArch: noarch" "AutoReqProv: no" "$@" %description %install \
    "cp -a $PWD/tree/. %{buildroot}" %files \
    "$(find tree -path 'tree/etc/*' -type f -printf '%%config /%P\n' -o ! -type d -printf '/%P\n' \
      -o -path 'tree/lib/modules/*' -printf '%%dir /%P\n')" >spec
  rpmbuild --quiet -bb --dbpath "$PWD/top/db" -D "_topdir $PWD/top" -D "_rpmdir $PWD/$folder" \
    -D "_rpmfilename $name-$version.rpm" -D '__os_install_post %{nil}' spec
  rm -r tree
}

kernel() {
  release=5.$2-1.x86_64
  file "boot/vmlinuz-$release" "image $2"
  file "boot/initramfs-$release.img" "initramfs $2"
  file "boot/loader/entries/0-$release.conf" "linux /vmlinuz-$release\ninitrd /initramfs-$release.img\n"
  file "lib/modules/$release/kernel/ib_core.ko"
  pack "$1" kernel-core "5.$2" 'Provides: installonlypkg(kernel) multiversion(kernel)'
}

pack old made-up-release 9 'Provides: system-release /bin/sh'
kernel old 1
kernel new 2
kernel later 3
kernel later 4

file etc/rdma.conf 'old\n'
file srv/tools/one 'old\n'
file srv/tools/manual
ln tree/srv/tools/one tree/srv/tools/two
ln -s one tree/srv/tools/link
pack old tools 2 'Epoch: 1' %post 'echo old >>/var/tmp/scripts'
file etc/rdma.conf 'new\n'
file srv/tools/one 'new\n'
file srv/tools/three
# shellcheck disable=SC2016 # for the package's script
pack new tools 1 'Epoch: 1' 'Requires: helper' %post 'echo "new $RUN_FW_UPDATER" >>/var/tmp/scripts'

file srv/verbs 'old\n'
file usr/lib/systemd/system/lnet.service '[Service]\nExecStart=/bin/true\n[Install]\nWantedBy=sysinit.target\n'
pack old libibverbs 1 %preun 'systemctl disable lnet'
file usr/lib/modules/5.1-1.x86_64/extra/placeholder
pack old verbs-dkms 1 'Requires: libibverbs = 1' %preun 'rm /lib/modules/5.1-1.x86_64/extra/built.ko'
pack old openmpi 4 'Requires: libibverbs = 1'
pack old ofedup-stack-old 1 'Provides: ofedup-stack' 'Conflicts: ofedup-stack'

file srv/verbs 'new\n'
file lib/systemd/system/openibd.service '[Service]\nExecStart=/bin/true\n[Install]\nWantedBy=sysinit.target\n'
file lib/systemd/system/lnet.service '[Service]\nExecStart=/bin/true\n[Install]\nWantedBy=sysinit.target\n'
pack new mlnx-ofa_kernel-with-a-name-that-is-longer-than-a-column 24.10 'Obsoletes: libibverbs < 2'
pack new helper 1
pack new unwanted 1
pack new broken 1 'Requires: nothing-has-this'
pack new ofedup-stack-next 1.abc+def 'Provides: ofedup-stack' 'Conflicts: ofedup-stack'
