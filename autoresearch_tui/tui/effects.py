"""What a key can ask the screen to do, as plain values. MainScreen.perform carries them out."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from ..campaign.commands import Command
from ..campaign.source import Attachment, Offer
from ..campaign.state import Experiment


class Choice(NamedTuple):
    key: str
    label: str
    effect: "Effect"


CANCEL = Choice("n", "cancel", None)


@dataclass(frozen=True)
class Question:
    title: str
    detail: str
    choices: tuple[Choice, ...]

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
class Restart:
    """Resume a campaign that has no supervisor."""


@dataclass(frozen=True)
class Leave:
    stop: bool = False


# An Attachment turns the screen to that campaign.
Effect: TypeAlias = Command | Question | TextPrompt | OpenEditor | Restart | Leave | Offer | Attachment | None


def confirm(title: str, detail: str, label: str, effect: Effect) -> Question:
    return Question(title, detail, (Choice("y", label, effect),))
