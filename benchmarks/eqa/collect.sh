#!/usr/bin/env bash
# Collects the traces and profiles of question answering. What is already here is kept, so run it
# again to resume, or name an empty FOLDER to start anew. Further arguments go to `collect`:
#   benchmarks/eqa/collect.sh [FOLDER [--ray ADDRESS]]
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
into=${1:-$root}
more=("${@:2}")
shipped=$into/benchmarks/traces/eqa_sim
here=$into/benchmarks/eqa
profiles=$into/config/profiles

# The traces are committed gzipped, and `collect` appends to plain ones.
mkdir -p "$into/benchmarks/traces" "$here"
find "$into/benchmarks/traces" "$here" -name '*.jsonl.gz' -exec gunzip {} +
trap 'find "$into/benchmarks/traces" "$here" -name "*.jsonl" -exec gzip -9n {} +' EXIT

collect() { cr-ros collect eqa --out "$1.jsonl" --episodes "$2" --seed "$3" "${@:4}" "${more[@]}"; }
paper=(--prompts paper --directions letters --rotations 1 --search frontiers)

collect "${shipped}_calibration" 100 130000
collect "${shipped}_test" 30 210000
collect "$here/test_wordings" 150 220000 --questions everyday-test
collect "$here/paper_test_wordings" 100 220000 --questions everyday-test "${paper[@]}"
collect "${shipped}_surveyed" 100 130000 --memory survey
cr-ros calibrate "${shipped}_calibration.jsonl" --out "$profiles/eqa_sim.json" --overwrite
cr-ros calibrate "${shipped}_surveyed.jsonl" --out "$profiles/eqa_sim_surveyed.json" --overwrite
python "$root/benchmarks/crooked.py" "$here/crooked.jsonl"
python "$root/benchmarks/streams.py" "$here/streams.jsonl"

# The committed traces from here on are of an earlier agent, so `collect` won't add to them.
if [ ! -e "$here/bfloat16.jsonl" ]; then
  collect "$here/bfloat16" 100 130000 --precision bfloat16
  collect "$here/bfloat16" 50 210000 --precision bfloat16
  collect "$here/float32" 50 130000 --precision float32
  collect "$here/plain" 20 130020 --questions plain --precision float32
  collect "$here/small_model" 20 210000 --precision bfloat16 \
    --model HuggingFaceTB/SmolVLM-256M-Instruct
fi

paper+=(--questions plain)
if [ ! -e "$here/paper.json" ]; then
  collect "$here/paper_calibration" 100 130000 "${paper[@]}" --adapt "$here/paper.json"
  collect "$here/paper_test" 150 210000 "${paper[@]}" --until "$here/paper.json"
fi
