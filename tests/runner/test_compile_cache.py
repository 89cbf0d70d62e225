"""The bound on compiled code."""

import threading

import pytest

from autoresearch_tui.errors import Cancelled
from autoresearch_tui.runner import compile_cache

COMPILES = """
import os, pathlib
cache = pathlib.Path(os.environ["TRITON_CACHE_DIR"])
cache.mkdir(exist_ok=True)
count = len(list(cache.iterdir()))
(cache / str(count)).write_bytes(bytes(600))
print("val_bpb:", count + 1)
"""


@pytest.fixture(autouse=True)
def small_limit(monkeypatch):
    monkeypatch.setattr(compile_cache, "LIMIT", 1000)


def test_runs_share_the_cache_until_it_is_full(rig):
    assert [rig.run(COMPILES).score for _ in range(3)] == [1, 2, 1]


def test_a_cache_is_not_emptied_under_a_run_or_through_a_link(tmp_path):
    folder, kept, stopped = tmp_path / "compile", tmp_path / "own" / "file", threading.Event()
    stopped.set()
    kept.parent.mkdir()
    kept.touch()
    with compile_cache.in_use(folder, stopped):
        (folder / "link").symlink_to(kept.parent)
        (folder / "kernel").write_bytes(bytes(2000))
        with pytest.raises(Cancelled), compile_cache.in_use(folder, stopped):
            pass
        assert (folder / "kernel").exists()
    with compile_cache.in_use(folder, stopped):
        assert kept.exists() and not any(folder.iterdir())
