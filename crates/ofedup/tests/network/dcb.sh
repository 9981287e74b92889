#!/bin/sh
# A double of `dcb`, after iproute2's dcb/dcb_app.c and dcb/dcb_pfc.c. It keeps a port's state in
# /run/dcb. Without -N it prints a DSCP by its name, and an empty map prints nothing.
set -eu
names='s/\b26:/AF31:/'
if [ "$1" = -N ]; then names='' && shift; fi
map=/run/dcb/$4.app pfc=/run/dcb/$4.pfc action="$1 $2 $5"
shift 5
case $action in
  "app show dscp-prio") [ ! -s "$map" ] || echo "dscp-prio $(sort -n "$map" | sed "$names" | tr '\n' ' ')" ;;
  "app flush dscp-prio") : >"$map" ;;
  "app add dscp-prio") printf '%s\n' "$@" >>"$map" ;;
  # Linux's mlx5 (en_dcbnl.c) removes the old entry as it adds the new one, and dcb then fails to.
  "app replace dscp-prio")
    replaced=$(grep "^${1%:*}:" "$map" | grep -vx "$1" || true)
    sed -i "/^${1%:*}:/d" "$map" && echo "$1" >>"$map"
    [ -z "$replaced" ] || { echo "Could not remove replaced APP entries" >&2 && exit 1; }
    ;;
  "pfc show prio-pfc") echo "prio-pfc $(cat "$pfc")" ;;
  "pfc set prio-pfc")
    for entry; do
      case $entry in
        all:on | all:off) sed -i -E "s/:o(n|ff)/:${entry#*:}/g" "$pfc" ;;
        [0-7]:on | [0-7]:off) sed -i -E "s/${entry%:*}:o(n|ff)/$entry/" "$pfc" ;;
        *) echo "Invalid pfc mapping $entry" >&2 && exit 1 ;;
      esac
    done
    ;;
  *) echo "What is \"$action\"?" >&2 && exit 1 ;;
esac
