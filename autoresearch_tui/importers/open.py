"""Whatever a path holds, short of one of our own campaign folders, as a CampaignSource."""

from pathlib import Path

from ..campaign.settings import Goal, nearest
from ..campaign.source import CampaignSource
from ..errors import UserError
from .checkout import Checkout
from .clone import Clone, find_tags
from .decode import stamp
from .layout import Layout, layout_of
from .logs import is_log
from .repository import Repository


def open_path(path: Path, metric: str | None, goal: Goal | None, tag: str | None = None) -> CampaignSource:
    try:
        return _open(path.absolute(), metric, goal, tag)
    except OSError as error:
        raise UserError(f"{error.filename or path} cannot be read: {error.strerror}.") from None


def _open(path: Path, metric: str | None, goal: Goal | None, tag: str | None) -> CampaignSource:
    if stamp(path):
        lone = Layout(path.parent, log=path) if is_log(path) else Layout(path.parent, table=path)
        return Checkout(lone, metric, goal)
    if not path.is_dir():
        raise UserError(
            f"{path} is not a plain file or a folder." if path.exists() else f"{path} does not exist."
        )
    layout = layout_of(path.resolve())
    if (tag or not layout.has_results) and (clone := _clone(Repository(layout.folder), tag)):
        return clone
    if layout.has_results or layout.script:
        return Checkout(layout, metric, goal)
    raise UserError(f"There is no campaign in {path}. `autoresearch` starts one.")


def _clone(repository: Repository, tag: str | None) -> Clone | None:
    tags = find_tags(repository)
    if tag is not None and tag not in tags:
        raise UserError(f"There is no campaign {tag}." + (f" {nearest(tag, tags)}" if tags else ""))
    return Clone(repository, tag or tags[0]) if tags else None
