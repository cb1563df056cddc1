#!/usr/bin/env bash
# Makes the text tasks' links, pilots, traces and profiles. Each stage resumes where it stopped.
#   MEDIQ=all_dev_good.jsonl WORDS=uot_words.csv benchmarks/text/collect.sh STAGE...
# WORDS is the paper's list, from the UoT repository, with the columns `word` and `category`.
set -euo pipefail
cd "$(dirname "$0")/../.."
here=benchmarks/text

# The traces are committed gzipped, and `collect` appends to plain ones.
find benchmarks/traces $here -name '*.jsonl.gz' -exec gunzip {} +
trap 'find benchmarks/traces $here -name "*.jsonl" -exec gzip -9n {} +' EXIT

worded_games() { cr-ros collect 20q --out "$1" --seed "$2" --episodes "$3" "${@:4}"; }
games() { worded_games "$@" --no-text; }
cases() { cr-ros collect mediq --data "$MEDIQ" --out "$1" --seed "$2" --episodes "$3" "${@:4}"; }
fit() { cr-ros fit --words $here/fitting_words.txt --overwrite --out "$@"; }
paired_games() { games "$here/20q_$1.jsonl" 200000 30 --batch 30 "${@:2}"; }
reading() { paired_games "history_$1" --predictor history --turns 10 "${@:2}"; }
paired_cases() { cases "$here/mediq_$1.jsonl" 100 30 --batch 30 "${@:2}"; }

for stage; do
  case $stage in
    link)
      python benchmarks/shipped_odds.py
      fit data/link.json
      ;;
    20q)
      worded_games benchmarks/traces/twenty_questions_calibration.jsonl 110000 300 --batch 32
      worded_games benchmarks/traces/twenty_questions_test.jsonl 200000 200 --batch 32
      ;;
    20q-precision)
      games benchmarks/traces/twenty_questions_test_bfloat16.jsonl 200000 20 --batch 20 \
        --precision bfloat16
      ;;
    paper)
      games $here/paper_calibration.jsonl 110000 300 --words "$WORDS" --batch 32
      games $here/paper_test.jsonl 200000 300 --words "$WORDS" --batch 32
      ;;
    flan)
      flan=(--answerer google/flan-t5-large)
      fit $here/link_flan.json "${flan[@]}"
      flan+=(--link "$here/link_flan.json" --words "$WORDS" --batch 32)
      games $here/flan_calibration.jsonl 110000 300 "${flan[@]}"
      games $here/flan_test.jsonl 200000 300 "${flan[@]}"
      ;;
    20q-pilots)
      pilot=data/pilot_20q
      for predictor in factored history; do
        games ${pilot}_${predictor}_uniform.jsonl 100000 30 --batch 30 --predictor $predictor \
          --policy random
      done
      games ${pilot}_factored_played.jsonl 100000 15 --batch 15 --policy prompting
      games ${pilot}_history_played.jsonl 100000 15 --batch 15 --predictor history \
        --policy prompting --questions open
      ;;
    20q-factored)
      for policy in random entropy cip; do paired_games factored_$policy --policy $policy; done
      for stop in size spread; do
        paired_games factored_cip_$stop --policy cip --pursuit-stop $stop
      done
      paired_games factored_cip_played --policy cip --histories played
      ;;
    20q-prompted)
      reading random --policy random
      reading prompting --policy prompting --questions open
      reading guided --policy guided --questions open --histories played
      ;;
    20q-entropy | 20q-cip) reading "${stage#20q-}" --policy "${stage#20q-}" --batch 3 ;;
    mediq)
      cases benchmarks/traces/mediq_calibration.jsonl 1000 150
      cases benchmarks/traces/mediq_test.jsonl 100 150
      ;;
    mediq-precision)
      cases benchmarks/traces/mediq_test_bfloat16.jsonl 100 20 --precision bfloat16
      ;;
    mediq-pilots)
      cases data/pilot_mediq_uniform.jsonl 1170 30 --policy random
      cases data/pilot_mediq_played.jsonl 1170 20 --batch 20 --policy prompting \
        --questions open
      ;;
    mediq-prompted)
      paired_cases random --policy random
      paired_cases prompting --policy prompting --questions open
      paired_cases guided --policy guided --questions open --histories played
      ;;
    mediq-entropy | mediq-cip) paired_cases "${stage#mediq-}" --policy "${stage#mediq-}" --batch 2 ;;
    profiles)
      cr-ros calibrate benchmarks/traces/twenty_questions_calibration.jsonl --overwrite \
        --out config/profiles/twenty_questions.json
      cr-ros calibrate benchmarks/traces/mediq_{calibration,test}.jsonl --overwrite \
        --out config/profiles/mediq.json
      cr-ros calibrate benchmarks/traces/mediq_test_bfloat16.jsonl --overwrite \
        --out config/profiles/mediq_bfloat16.json
      ;;
    *) echo "no stage $stage" >&2 && exit 2 ;;
  esac
done
