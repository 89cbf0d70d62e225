"""What a key can ask the screen to do, as plain values. MainScreen.perform carries them out."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from ..campaign.commands import Command
from ..campaign.source import Attachment, Offer
from ..campaign.state import Experiment
from .render.blocks import Block


class Choice(NamedTuple):
    key: str
    label: str
    effect: "Effect"


CANCEL = Choice("n", "cancel", None)
MOST_CHOICES = 9  # that have a digit as their key


@dataclass(frozen=True)
class Question:
    title: str
    detail: str
    choices: tuple[Choice, ...]
    excerpt: tuple[Block, ...] = ()  # such as a diff, of which as much is shown as fits

    def choice_for(self, key: str) -> Choice | None:
        if key == "enter":
            return self.choices[0]
        if key in (CANCEL.key, "escape", "ctrl+c"):
            return CANCEL
        return next((choice for choice in self.choices if choice.key == key), None)


@dataclass(frozen=True)
class TextPrompt:
    title: str
    submit: Callable[[str], "Effect"]
    as_you_type: bool = False  # submit is called at each change, and with "" on esc
    text: str = ""


@dataclass(frozen=True)
class OpenEditor:
    experiment: Experiment


@dataclass(frozen=True)
class Subcommand:
    """`autoresearch` with these arguments, on the terminal."""

    arguments: tuple[str, ...]


@dataclass(frozen=True)
class Deferred:
    """An effect that takes git to work out, which is done off the screen's thread."""

    doing: str
    work: Callable[[], "Effect"]


@dataclass(frozen=True)
class Restart:
    """Resume a campaign that has no supervisor."""


@dataclass(frozen=True)
class Leave:
    stop: bool = False


# An Attachment turns the screen to that campaign.
Effect: TypeAlias = (
    Command
    | Question
    | TextPrompt
    | OpenEditor
    | Subcommand
    | Deferred
    | Restart
    | Leave
    | Offer
    | Attachment
    | None
)


def confirm(title: str, detail: str, label: str, effect: Effect) -> Question:
    return Question(title, detail, (Choice("y", label, effect),))
