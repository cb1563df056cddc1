"""The programs in examples/, run as the docs say."""

import subprocess
import sys
from pathlib import Path

from cr_ros.share import config_folder

EXAMPLES = Path(__file__).parents[1] / "examples"


def run(name, *words):
    command = [sys.executable, EXAMPLES / name, *words]
    return subprocess.check_output(command, text=True, timeout=120).splitlines()


def test_a_reloaded_profile_stops_an_episode_step_by_step():
    *steps, answer, guarantee = run("step_by_step.py", config_folder() / "profiles/eqa_sim.json")
    assert steps == ["step 1: ['red', 'blue', 'green']", "step 2: ['red']", "step 3: ['red']"]
    assert answer == "answered: red"
    assert "borrowed" in guarantee


def test_a_client_of_predict_plays_an_episode(ros):
    ros.start_node("conformal")
    outcome, guarantee = run("predict_client.py")
    assert outcome == "budget spent: ['red', 'blue', 'green'], best guess red"
    assert guarantee.startswith("uncalibrated") and "9 more labelled colour questions" in guarantee
