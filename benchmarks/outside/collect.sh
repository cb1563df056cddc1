#!/usr/bin/env bash
# Runs the default agent on the development half of each outside set. Run it again to resume.
#   benchmarks/outside/collect.sh DATA WORK [SET...]
# DATA holds the public data (see benchmarks/outside_sets.py), and WORK is any folder outside the
# checkout. The sets are homes, surveyed, lounge, daquar, open and blind.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
work=$2
sets=("${@:3}")
((${#sets[@]})) || sets=(homes surveyed lounge daquar open blind)

python "$here/../outside_sets.py" "$1" "$work" > /dev/null
mkdir -p "$here/traces"
collect() {
  cr-ros collect eqa --out "$work/$1.trace.jsonl" "${@:2}"
  gzip -9n < "$work/$1.trace.jsonl" > "$here/traces/$1.jsonl.gz"
}

for name in "${sets[@]}"; do
  case $name in
    homes | lounge) collect "$name" --questions "$work/${name}_development.jsonl" ;;
    surveyed)
      collect surveyed --questions "$work/homes_development.jsonl" --memory survey ;;
    open) collect open --questions "$work/open_development.jsonl" ;;
    # DAQUAR states no licence, so its text stays out of the trace.
    daquar) collect daquar --questions "$work/daquar_development.jsonl" --no-text ;;
    blind) python "$here/../blind.py" "$work"/{homes,lounge,daquar}_development.jsonl ;;
    *) echo "no set $name" >&2 && exit 2 ;;
  esac
done
