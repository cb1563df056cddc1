"""Finding a Python to install with, and noticing an environment in which no model would load."""

import os
import pkgutil
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from cr_ros.models import checkup
from cr_ros.msg import PredictionSet
from cr_ros.nodes.runtime import PREDICTIONS

SCRIPTS = Path(__file__).parents[1] / "scripts"


def imitate_python(path, version):
    """An interpreter that claims a version. With none, it fails as an idle pyenv shim does."""
    code = f"import sys; sys.version_info = {version}; exec(sys.argv[2])"
    body = f'exec {sys.executable} -ISc "{code}" "$@"' if version else "exit 127"
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


def find_python(folder, pythons, named=""):
    for name, version in pythons.items():
        imitate_python(folder / name, version)
    (folder / "tools").mkdir()
    (folder / "tools/cat").symlink_to(shutil.which("cat"))
    path = os.pathsep.join(str(folder / name) for name in ("shims", "bin", "tools"))
    command = [shutil.which("bash"), SCRIPTS / "find-python"]
    environment = {"PATH": path, "PYTHON": named}
    return subprocess.run(command, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("pythons", "chosen"),
    [
        ({"bin/python3": (3, 12), "bin/python3.14": (3, 14)}, "bin/python3"),
        ({"bin/python3": (3, 11), "bin/python3.12": (3, 12)}, "bin/python3.12"),
        (
            {"bin/python3": (3, 15), "bin/python3.13": (3, 13), "bin/python3.14": (3, 14)},
            "bin/python3.14",
        ),
        (
            {"shims/python3": (3, 15), "shims/python3.14": None, "bin/python3.14": (3, 14)},
            "bin/python3.14",
        ),
    ],
)
def test_a_suitable_python_is_picked(tmp_path, pythons, chosen):
    assert find_python(tmp_path, pythons).stdout == f"{tmp_path / chosen}\n"


@pytest.mark.parametrize(
    ("pythons", "named"),
    [
        ({"bin/python3": (3, 15)}, ""),
        ({"bin/python3": (3, 15), "bin/python3.14": (3, 14)}, "python3"),
    ],
)
def test_with_no_suitable_python_the_message_says_what_to_do(tmp_path, pythons, named):
    result = find_python(tmp_path, pythons, named)
    assert (result.returncode, result.stdout) == (1, "")
    assert "3.12 to 3.14" in result.stderr
    assert "make PYTHON=" in result.stderr


def test_a_sound_environment_passes_the_checkup():
    assert checkup.check().startswith("torch ")


def test_the_checkup_notices_a_template_engine_that_is_too_old():
    code = (
        "import jinja2; jinja2.__version__ = '3.1.2';"
        "from cr_ros.models import checkup; checkup.check()"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    last_line = result.stderr.splitlines()[-1]
    assert "UserError" in last_line
    assert "jinja2" in last_line


def test_doctor_names_a_system_scipy_that_was_built_for_another_numpy(tmp_path, ros):
    system = tmp_path / "dist-packages"
    (system / "scipy").mkdir(parents=True)
    (system / "scipy/__init__.py").write_text('__version__ = "1.11.4"')
    (system / "scipy/optimize.py").write_text("from numpy import Inf")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(system), prepend=os.pathsep)
        doctor = ros.start("doctor")
    assert doctor.wait() == 1
    assert f"MISSING  running models: scipy in {system}" in doctor.output
    assert "requirements-apt-ros.txt" in doctor.output


def test_the_readmes_echo_line_gets_a_whole_episode_however_late_it_starts(ros):
    """It must name the type, or `ros2 topic echo` gives up before discovery has found it."""
    readme = (Path(__file__).parents[1] / "README.md").read_text().replace("\\\n", "")
    topic, kind, *flags = re.search(r"^ros2 topic echo (.*)", readme, re.MULTILINE)[1].split()
    asked = dict(zip(flags[::2], flags[1::2], strict=True))
    qos = QoSProfile(
        depth=int(asked["--qos-depth"]),
        durability=DurabilityPolicy.get_from_short_key(asked["--qos-durability"]),
        reliability=ReliabilityPolicy.get_from_short_key(asked["--qos-reliability"]),
    )
    publisher = ros.node.create_publisher(PredictionSet, "prediction_set", PREDICTIONS)
    for step in range(30):
        publisher.publish(PredictionSet(step=step))
    heard = ros.listen(pkgutil.resolve_name(kind.replace("/", ".")), topic, qos)
    ros.until(lambda: len(heard) == 30)
    assert [message.step for message in heard] == list(range(30))
