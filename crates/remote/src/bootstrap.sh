#!/bin/sh
# Starts the agent on a node, after fetching it from standard input if the node lacks it.
# It travels as one single-quoted line through the user's login shell, which may be csh: so each
# line ends its command, and none has a single quote or an exclamation mark.
sudo="" directory=/var/lib/ofedup/bin;
echo ofedup-logged-in >&2;
echo; echo "ofedup-machine $(uname -m)";
read -r hash size check || exit 1;
if [ "$(id -u)" = 0 ]; then :;
elif refusal=$(LC_ALL=C sudo -n true </dev/null 2>&1); then sudo="sudo -n";
else directory=$HOME/.cache/ofedup/bin; export OFEDUP_SUDO_REFUSAL="$refusal"; fi;
agent=$directory/$hash;
{ [ -x "$agent" ] && [ "$(wc -c <"$agent")" = "$size" ] &&
  { [ -z "$check" ] || [ "$(sha256sum <"$agent" | cut -c 1-64)" = "$hash" ]; }; } || {
  unpackers=""; for name in xz gzip; do command -v $name >/dev/null && unpackers="$unpackers $name"; done;
  echo; echo "ofedup-send-binary$unpackers"; draft=$directory/.$hash.$$;
  read -r unpacker size || exit 1;
  unpack() { if [ "$unpacker" = none ]; then cat; else "$unpacker" -d; fi; };
  if $sudo install -d -m 755 "${directory%/bin}" "$directory" </dev/null &&
    $sudo install -m 755 /dev/null "$draft" </dev/null &&
    head -c "$size" | unpack | $sudo tee "$draft" >/dev/null &&
    [ "$(sha256sum <"$draft" | cut -c 1-64)" = "$hash" ] && sync "$draft";
  then $sudo mv "$draft" "$agent" </dev/null;
  else $sudo rm -f "$draft" </dev/null; echo "cannot store the agent in $directory" >&2; exit 1; fi;
  $sudo test -x "$agent" </dev/null || {
    $sudo rm -f "$agent" </dev/null;
    echo "the agent cannot run from $directory, which is mounted noexec" >&2; exit 1;
  };
};
cd /;
exec $sudo "$agent" agent serve "$@";
