"""Which runner a campaign gets."""

import os
import sys
from importlib.util import find_spec
from pathlib import Path

from ..campaign.settings import Settings
from ..errors import UserError
from .base import Runner
from .local import LocalRunner


def make_runner(settings: Settings, workspace: Path, identity: str) -> Runner:
    """`identity` is the same each time for one campaign."""
    if not settings.ray:
        return LocalRunner(settings, workspace, identity)
    if not find_spec("ray"):
        raise UserError(f"--ray needs Ray, here and on every node: {sys.executable} -m pip install ray")
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    os.environ["RAY_ENABLE_UV_RUN_RUNTIME_ENV"] = "0"  # under uv, Ray would upload the folder, keys and all
    from .ray.runner import RayRunner

    return RayRunner(settings, workspace, identity)
