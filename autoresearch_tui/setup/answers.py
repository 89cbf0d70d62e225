"""What a set-up has been told so far, and starting the campaign from it."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ..campaign.settings import AGENT_OPTIONS, ORDERS, PROGRAM, SETTINGS_FILE, Settings, changed
from ..campaign.source import Attachment
from .commands import suggest_check
from .documents import program_text, settings_text, written
from .preview import Preview
from .project import Project

Options = Mapping[str, object]
_NOT_SAVED = (*AGENT_OPTIONS, "experiments", "hours", "allow_unsandboxed")  # they are for one campaign


@dataclass
class Answers:
    """Its options are as the user would type them in the project's folder."""

    project: Project
    workspace: Path
    given: Options  # on the command line, or by another tool's checkout
    resolve: Callable[[Options], Options]  # to the campaign's options, with those of autoresearch.toml
    parse: Callable[[str], Options]  # words of a command line
    start: Callable[[Options], Attachment]
    start_trainer: Callable[[], Attachment] | None = None
    note: str = ""  # on what was found here
    chosen: dict[str, Options] = field(default_factory=dict)  # by step, so that a second answer replaces all
    preview: Preview | None = None

    def __post_init__(self) -> None:
        self.known = {*self.resolve(self.given)}  # the options that need no question
        self.check = None if "check" in self.known else suggest_check(self.project)

    @property
    def options(self) -> dict[str, object]:
        return {name: value for each in (self.given, *self.chosen.values()) for name, value in each.items()}

    def settings(self, **more: object) -> Settings:
        return changed(Settings(), self.resolve(self.options | more))

    def choose(self, step: str, options: Options) -> None:
        """Raises UsageError for a bad value. What was answered after this step no longer holds."""
        self.settings(**options)
        steps = [*self.chosen, step]
        self.chosen = {name: self.chosen[name] for name in steps[: steps.index(step)]} | {step: options}

    @property
    def command(self) -> str:
        return str(self.options.get("train_command") or self.settings().train_command)

    def run_once(self) -> None:
        self.stop_preview()
        self.preview = Preview(self.workspace, self.settings(**({"check": self.check} if self.check else {})))

    def stop_preview(self) -> None:
        if preview := self.preview:
            self.preview = None
            preview.stop()

    def lacks(self, name: str) -> bool:
        return not os.path.lexists(self.project.folder / name)

    @property
    def has_orders(self) -> bool:
        return not all(map(self.lacks, ORDERS))

    def document(self, name: str, options: Options) -> str:
        checked = changed(Settings(), options)
        if name == PROGRAM:
            here = {key: value for key, value in options.items() if key in ("train_command", "file", "check")}
            return program_text(changed(self.settings(), here))
        assert name == SETTINGS_FILE
        values = {key: getattr(checked, key) for key in options if key not in _NOT_SAVED}
        return settings_text({key: value for key, value in values.items() if value is not None})

    def begin(self, options: Options, documents: list[str]) -> Attachment:
        self.stop_preview()
        with written(self.project.folder, {name: self.document(name, options) for name in documents}):
            return self.start(self.resolve(options))
