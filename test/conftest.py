import ctypes
import fcntl
import gc
import itertools
import os
from pathlib import Path

import kept_models
import numpy as np
import pytest
from hypothesis import settings
from platformdirs import user_cache_path

from cr_ros.cli import main
from cr_ros.launching import graphs

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# `make setup` has filled the model cache, and no test reaches beyond this machine.
os.environ["HF_HUB_OFFLINE"] = "1"
os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
WRITING = ("--precision", "int7")  # With AVX2 alone, it writes fastest so.
SMALL_T5 = "google/flan-t5-small"
TRACES = Path(__file__).parents[1] / "benchmarks/traces"
TINY = Path(__file__).parent / "prismatic_tiny"
# These start first, so that no worker is left with a long one at the end.
_LONG_FILES = (
    *("text_bridge", "launch", "robot", "server", "cluster", "guide", "console", "memory"),
    *("question_file", "language", "camera", "imperfect", "recordings", "guarantees"),
)
_WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw")) % 6


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One worker takes all the tests that share models. The others go file by file."""

    def group(item):
        shares_models = "shared_models" in item.fixturenames
        return "models" if shares_models else item.path.stem.removeprefix("test_")

    first = ("models", *_LONG_FILES)
    items.sort(key=lambda item: first.index(group(item)) if group(item) in first else len(first))
    for item in items:
        item.add_marker(pytest.mark.xdist_group(group(item)))


@pytest.fixture
def shared_data():
    """Public data that is not part of this repository."""
    folder = Path(__file__).parents[2] / "shared/data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not beside this checkout")
    return folder


@pytest.fixture
def private_cache(tmp_path, monkeypatch):
    """An empty cache, but for the models and the furniture."""
    from huggingface_hub import constants

    (tmp_path / "cache/cr_ros").mkdir(parents=True)
    (tmp_path / "cache/cr_ros/furniture").symlink_to(user_cache_path("cr_ros") / "furniture")
    monkeypatch.setenv("HF_HOME", constants.HF_HOME)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture(autouse=True)
def private_state(tmp_path, monkeypatch, private_cache):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True, scope="module")
def memory_returned():
    """Or a worker would sit on gigabytes from the models of earlier files."""
    yield
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)


@pytest.fixture
def shared_models(monkeypatch):
    kept_models.use(monkeypatch)


@pytest.fixture(autouse=True)
def shared_models_let_go(request):
    if "shared_models" not in request.fixturenames:
        kept_models.let_go()


@pytest.fixture
def much_memory(tmp_path_factory):
    """Tests that hold several large models take turns, even across workers."""
    with (tmp_path_factory.getbasetemp().parent / "much_memory.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def cli(capsys):
    """Runs a command in this process, and gives what it printed. `error` is what it must say."""

    def run(*words, error=None):
        status = main([str(word) for word in words])
        out, err = capsys.readouterr()
        if error is None:
            assert status == 0, err
            return out
        assert status == 2
        assert err.startswith("error: ") and err.count("\n") == 1
        for part in [error] if isinstance(error, str) else error:
            assert part in err
        return err

    return run


_domains = itertools.count(os.getpid())
_SCORERS_DOMAIN = 90 + _WORKER


def join_domain(monkeypatch, domain):
    """All are away from the default one, where a real robot might be."""
    for name, value in (graphs.environment() | {"ROS_DOMAIN_ID": str(domain)}).items():
        monkeypatch.setenv(name, value)


@pytest.fixture(scope="session")
def tiny_scorer():
    """A scorer node with the tiny model, which serves one test after another."""
    from ros import node_process

    with pytest.MonkeyPatch.context() as patch:
        join_domain(patch, _SCORERS_DOMAIN)
        node = node_process("scorer", model=TINY, precision="float32", prompts="paper", rotations=1)
    yield
    node.popen.terminate()
    node.wait(30)
    assert "Traceback" not in node.output


@pytest.fixture
def ros(monkeypatch, request):
    """In a domain of its own, or in that of `tiny_scorer` if the test uses that."""
    from ros import Ros

    own = 30 + _WORKER * 10 + next(_domains) % 10
    join_domain(monkeypatch, _SCORERS_DOMAIN if "tiny_scorer" in request.fixturenames else own)
    system = Ros()
    yield system
    system.close()
