import contextlib
import sys

import pytest

from harness import script
from harness.conditions import VARIABLE, RunSetup, conditions
from tests.trainer.launching import SCRIPT, Bench


@pytest.fixture
def load_train(monkeypatch):
    """Imports trainer/train.py in this process, under given conditions and constants."""

    def load(here: RunSetup, **constants):
        monkeypatch.setenv(VARIABLE, here.as_environment()[VARIABLE])
        conditions.cache_clear()
        return script.load(SCRIPT, {name: repr(value) for name, value in constants.items()})

    yield load
    conditions.cache_clear()
    with contextlib.suppress(KeyError):
        del sys.modules["train"]


@pytest.fixture(scope="session")
def bench(private_machine, tmp_path_factory):
    return Bench(tmp_path_factory.mktemp("bench"))


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty cache and home, on a CPU."""
    monkeypatch.setenv("AUTORESEARCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("AUTORESEARCH_DEVICE", "cpu")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    return tmp_path / "cache"
