#!/usr/bin/env bash
# Runs the default agent on the outside sets. Run it again to resume.
#   benchmarks/outside/collect.sh DATA WORK [SET...]
# DATA holds the public data (see benchmarks/outside_sets.py), and WORK is any folder outside the
# checkout. The sets are those of `sets` below. One with no ending is a development half.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
work=$2
sets=("${@:3}")
((${#sets[@]})) || sets=(homes surveyed{,_calibration,_test} lounge{,_calibration,_test}
  daquar{,_test} open blind)

python "$here/../outside_sets.py" "$1" "$work" > /dev/null
mkdir -p "$here/traces"
collect() {
  cr-ros collect eqa --out "$work/$1.trace.jsonl" "${@:2}"
  gzip -9n < "$work/$1.trace.jsonl" > "$here/traces/$1.jsonl.gz"
}

for name in "${sets[@]}"; do
  place=${name%_*}
  part=development
  [[ $name != *_* ]] || part=${name#*_}
  case $place in
    homes)
      sed -n 1~2p "$work/homes_$part.jsonl" > "$work/every_second.jsonl"
      collect "$name" --questions "$work/every_second.jsonl" ;;
    surveyed) collect "$name" --questions "$work/homes_$part.jsonl" --memory survey ;;
    lounge | open) collect "$name" --questions "$work/${place}_$part.jsonl" ;;
    # DAQUAR states no licence, so its text stays out of the trace.
    daquar) collect "$name" --questions "$work/daquar_$part.jsonl" --no-text ;;
    blind) python "$here/../blind.py" "$work"/{homes,lounge,daquar}_development.jsonl ;;
    *) echo "no set $name" >&2 && exit 2 ;;
  esac
done
