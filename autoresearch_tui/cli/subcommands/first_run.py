"""What the screen opens on where no campaign has begun: another tool's history, or the set-up."""

import shlex
from argparse import Namespace
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from ...campaign.goal import with_goal
from ...campaign.repository.git import Git, GitFailed
from ...campaign.settings import PROGRAM, PROJECT_OPTIONS, Settings
from ...campaign.source import Attachment, CampaignSource, Offer
from ...campaign.storage.folder import CampaignFolder
from ...errors import UsageError, UserError
from ..locate import own_project
from ..options import given_options, metric_and_goal, typed_options
from ..parser import parse
from ..sources import failure_of
from .init import make_workspace
from .start import takeover_here, uses_trainer

if TYPE_CHECKING:
    from ...importers.takeover import Takeover
    from ...setup.answers import Answers

Options = Mapping[str, object]


def _options_in(text: str) -> Options:
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise UsageError(f"{error}.") from None
    for word in words:
        if word.partition("=")[0] in ("-h", "--help", "-C", "--tag", "--from", "--detach"):
            raise UsageError(f"{word} works only on the command line.")
    return typed_options(parse(["run", *words]))


@dataclass
class FirstRun:
    """With neither an offer nor a set-up, the options say enough and the campaign starts at once."""

    parsed: Namespace
    workspace: Path
    failed: CampaignSource | None  # a campaign that got no baseline
    begin: Callable[[Options, tuple[str, ...]], Attachment]  # from options, and the ideas that it inherits

    def __post_init__(self) -> None:
        self.options = given_options(self.parsed, self.workspace)
        self._unreadable = ""

    @cached_property
    def _takeover(self) -> "Takeover | None":
        if {"train_command", "file"} <= self.options.keys() or uses_trainer(self.workspace):
            return None
        from ...importers.layout import layout_of

        here = Path.cwd()
        try:
            found = takeover_here(self.options)
        except UserError as error:
            self._unreadable = (
                f"The earlier results here are not taken over. {error}" * layout_of(here).has_results
            )
            return None
        # Any project may have a run.log, or a table of its own epochs.
        is_research = found and (found.has_verdicts or (here / PROGRAM).exists())
        return found if is_research else None

    def offer(self) -> Attachment | None:
        """In another tool's checkout nothing starts unasked: its history is shown, with an offer."""
        found = self._takeover
        if not found or "train_command" in self.options or not (found.files or "file" in self.options):
            return None
        from ...importers.open import open_path

        detail = f"{failure_of(self.failed)} {found.summary}" if self.failed else found.summary
        offer = Offer(
            "Continue this research under the supervisor", detail, partial(self.begin, self.options, ())
        )
        history = open_path(Path.cwd(), *metric_and_goal(self.options))
        return Attachment(history, offers=lambda: (offer,), identity=CampaignFolder(Path.cwd()).identity)

    def set_up(self) -> "Answers | None":
        found = self._takeover
        if self.failed or uses_trainer(self.workspace) or (found and found.files) or self._is_complete():
            return None
        from ...setup.answers import Answers
        from ...setup.project import Project

        return Answers(
            Project(Path.cwd()),
            self.workspace,
            given={n: v for n, v in (found.options if found else {}).items() if n not in self.options}
            | typed_options(self.parsed),
            resolve=lambda typed: given_options(Namespace(**typed), self.workspace),
            parse=_options_in,
            start=lambda options: self.begin(options, found.inherited if found else ()),
            start_trainer=None if own_project(self.workspace) else self._start_trainer,
            note=found.summary if found else self._unreadable,
        )

    def _is_complete(self) -> bool:
        if not {"train_command", "file"} <= self.options.keys():
            return False
        with suppress(UsageError, GitFailed):
            with_goal(self.options, Settings())
            if not self.options.keys() & {"metric", "metric_pattern"}:  # the default must be in the code
                Git(self.workspace).run("grep", "--quiet", "--untracked", "-I", Settings().metric)
            return True
        return False

    def _start_trainer(self) -> Attachment:
        make_workspace(self.workspace)
        own = {*PROJECT_OPTIONS} - {"budget", "data"}
        return self.begin({name: value for name, value in self.options.items() if name not in own}, ())
