"""Handlers, as in handlers.py, of the keys that take a whole campaign: switch, delete, train and export."""

from collections.abc import Callable

from ..campaign.settings import nearest
from ..campaign.state import Experiment
from ..campaign.storage.folder import CampaignFolder, campaigns
from ..errors import UserError
from ..files import expand_home
from ..text import one_line
from .effects import MOST_CHOICES, Choice, Deferred, Effect, Question, Subcommand, TextPrompt, confirm
from .render.labels import named
from .view_model import ViewModel


def switch(view: ViewModel) -> Effect:
    open_other = view.attachment.open_other
    choices = open_other and _other_campaigns(
        view, lambda other: Deferred(f"Opening {other.path.name}…", lambda: open_other(other))
    )
    if not choices:
        raise UserError("This workspace has no other campaign.")
    return Question("Switch to which campaign?", "Switching starts and stops nothing.", choices)


def delete(view: ViewModel) -> Effect:
    choices = _other_campaigns(view, lambda other: Subcommand(("delete", other.path.name)))
    own = f"For the one on screen, quit and run `autoresearch delete {view.require_own().folder.path.name}`."
    if not choices:
        raise UserError(f"There is no other campaign to delete. {own}")
    return Question(
        "Delete which campaign?", f"You see what would be lost, and are asked again.\n{own}", choices
    )


def _other_campaigns(view: ViewModel, effect_on: Callable[[CampaignFolder], Effect]) -> tuple[Choice, ...]:
    folder = view.require_own().folder
    others = {other.path.name: other for other in campaigns(folder.workspace) if other != folder}

    def by_tag(tag: str) -> Effect:
        if tag and tag not in others:
            raise UserError(f"There is no other campaign {one_line(tag)}. {nearest(tag, others)}")
        return effect_on(others[tag]) if tag else None

    choices = [
        Choice(str(key), tag + " (running)" * others[tag].is_locked(), by_tag(tag))
        for key, tag in enumerate([*others][:MOST_CHOICES], 1)
    ]
    if len(others) > MOST_CHOICES:
        choices.append(Choice("t", "another, by its tag", TextPrompt("Which tag?", by_tag)))
    return tuple(choices)


def train_best(view: ViewModel) -> Effect:
    best = _best(view)
    detail = f"{named(best)}\nIt runs once on this terminal, and the files that it saves are kept."
    if view.source.alive and view.state.pause is None:
        detail += "\nThe campaign is running too, so each may slow the other. Consider pausing it first."
    return confirm(f"Train the best, #{best.id}?", detail, "train", _on_campaign(view, "train", str(best.id)))


def export_weights(view: ViewModel) -> Effect:
    if view.state.settings.own_script:
        raise UserError(
            "Your own script's weights are not kept. B trains the best again, and keeps its files."
        )
    best, folder = _best(view), view.require_own().folder

    def export(name: str) -> Effect:
        if not name:
            return None
        if (path := folder.workspace / expand_home(name)).exists():
            raise UserError(f"{name} exists already.")
        return _on_campaign(view, "export", "--weights", str(path))

    suggestion = f"{folder.path.name}-{best.id}.safetensors"
    return TextPrompt(f"Name a file for the weights of #{best.id}.", export, text=suggestion)


def report(view: ViewModel) -> Effect:
    return _on_campaign(view, "report")


def _best(view: ViewModel) -> Experiment:
    if not view.state.best:
        raise UserError("There is no best until the baseline is measured.")
    return view.state.best


def _on_campaign(view: ViewModel, *arguments: str) -> Subcommand:
    return Subcommand((*arguments, "--tag", view.require_own().folder.path.name))
