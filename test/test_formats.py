"""Files of every released format must keep opening. Never regenerate the ones in formats/."""

import json
from pathlib import Path

import msgspec
import pytest

from cr_ros.conformal import Profile, load, traces

FOLDER = Path(__file__).with_name("formats")


def test_a_version_1_trace_opens_whole():
    path = FOLDER / "trace-1.jsonl"
    stored = [json.loads(line) for line in path.read_text().splitlines()]
    assert [json.loads(msgspec.json.encode(record)) for _, record in traces.read(path)] == stored


@pytest.mark.parametrize(
    ("name", "checksum", "steps", "kept"),
    [
        ("learned", "f83d26ffb2d5", 33, 22),
        ("selective", "022968bec9e2", 48, 32),
        ("adaptive", "98f078c3245c", 20, 15),
    ],
)
def test_a_version_1_profile_gives_the_same_sets(name, checksum, steps, kept):
    profile = Profile.load(FOLDER / f"profile-1-{name}.json")
    outcomes = profile.predict(load(FOLDER / "trace-1.jsonl"))
    assert (profile.id, outcomes.steps.sum(), outcomes.sets.sum()) == (checksum, steps, kept)
