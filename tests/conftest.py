"""Fixtures for every area: a private cache, and a workspace with a script that scores in milliseconds."""

import compileall
import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support import REPOSITORY, Workspace

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_configure():
    """Under PYTHONDONTWRITEBYTECODE, every process that a test starts would compile our source anew."""
    for package in ("autoresearch_tui", "trainer/harness"):
        compileall.compile_dir(REPOSITORY / package, quiet=2)


@pytest.fixture(scope="session", autouse=True)
def private_machine(tmp_path_factory):
    """No test sees the developer's cache, git settings, keys or notification addresses."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("AUTORESEARCH_", "GIT_")) or name.endswith(
                ("_API_KEY", "_BASE_URL", "_TOKEN")
            ):
                patch.delenv(name)
        patch.setenv("AUTORESEARCH_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
        patch.setenv("GIT_CONFIG_NOSYSTEM", "1")
        yield


@pytest.fixture
def repository(tmp_path):
    """Makes a workspace of the given files."""
    made = []

    def make(files):
        made.append(Workspace.of(tmp_path / f"repository{len(made)}", files))
        return made[-1]

    yield make
    for workspace in made:
        workspace.close()


@pytest.fixture
def workspace(tmp_path):
    workspace = Workspace.create(tmp_path / "work")
    yield workspace
    workspace.close()
