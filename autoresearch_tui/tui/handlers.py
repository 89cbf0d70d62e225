"""What each control key would do just now, as a plain value. A key that does not apply raises why not."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from ..campaign import commands
from ..campaign.commands import Command
from ..campaign.preconditions import last_revert
from ..campaign.source import Offer
from ..campaign.state import Experiment
from ..errors import UserError
from ..text import figure, one_line
from .render.labels import look_of, named
from .view_model import ViewModel

_NEXT_ASK = {"never": "keep", "keep": "always", "always": "never"}
MOST_CHOICES = 9


class Choice(NamedTuple):
    key: str
    label: str
    outcome: "Outcome"


@dataclass(frozen=True)
class Question:
    """Enter takes the first choice, and n or esc none."""

    title: str
    detail: str
    choices: tuple[Choice, ...]


@dataclass(frozen=True)
class Prompt:
    title: str
    submit: Callable[[str], "Outcome"]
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


Outcome: TypeAlias = Command | Question | Prompt | OpenEditor | Restart | Leave | Offer | None


def confirm(title: str, detail: str, label: str, outcome: Outcome) -> Question:
    return Question(title, detail, (Choice("y", label, outcome),))


def _waiting(view: ViewModel) -> Experiment:
    """The question is answered only where the panes show it, so nothing is approved unseen."""
    if view.shown and view.shown.question:
        return view.shown
    if waiting := view.state.waiting():
        raise UserError(f"#{waiting[0].id} is the one waiting. Press esc to see it first.")
    raise UserError("Nothing is waiting for you. Press m to be asked before a keep.")


def _is(view: ViewModel, experiment: Experiment) -> str:
    return f"#{experiment.id} is {look_of(view.state, experiment).word}"


def pause(view: ViewModel) -> Outcome:
    if view.state.stopped or not view.record.alive:
        return Restart()
    return commands.Pause() if view.state.pause is None else commands.Resume()


def abort(view: ViewModel) -> Outcome:
    state, shown = view.state, view.shown_or_problem()
    is_queued = not view.is_live and shown.status == "pending" and shown.kind == "idea"
    running = [shown.id] if shown.running or is_queued else list(state.in_flight)
    if not running or not view.record.alive:
        raise UserError("No run is in flight.")
    if len(running) > 1:
        raise UserError("Several runs are in flight. Select the one to abort in the history.")
    target = state.experiments[running[0]]
    detail = f"{named(target)}\n{_after_abort(target)}"
    return confirm(f"Abort #{target.id}?", detail, "abort", commands.Abort(target.id))


def _after_abort(experiment: Experiment) -> str:
    if experiment.status == "pending" and experiment.kind == "idea":
        return "The idea is dropped, and the next begins."
    if experiment.status != "pending" and experiment.score is not None:
        return "Only this repeat ends; the verdict stands."
    return "The campaign needs this run, so it pauses."


def approve(view: ViewModel) -> Outcome:
    shown = view.shown
    if shown and shown.status == "reverted" and not view.state.waiting():
        if not shown.promoted and all(run.score is None for run in shown.runs):
            raise UserError(
                f"#{shown.id} never finished a run, so it cannot be kept. Press t to try it again."
            )
        detail = (
            f"{named(shown)}\nIt was reverted: {one_line(shown.reason)}\nIts edit goes into the best code."
        )
        overrule = commands.Approve(shown.id, shown.code.commit, overrule=True)
        return confirm(f"Overrule the judge and keep #{shown.id}?", detail, "keep it", overrule)
    waiting = _waiting(view)
    command = commands.Approve(waiting.id, waiting.code.commit)
    if not waiting.question or waiting.question.about == "run":
        return command
    evidence = one_line(waiting.question.evidence, 400) or f"It scored {figure(waiting.score)}."
    return confirm(
        f"Keep #{waiting.id}?", f"{named(waiting)}\n{evidence}\nIt becomes the best.", "keep it", command
    )


def reject(view: ViewModel) -> Outcome:
    return commands.Reject(_waiting(view).id)


def change_asking(view: ViewModel) -> Outcome:
    return commands.Set({"ask": _NEXT_ASK[view.state.settings.ask]})


def edit(view: ViewModel) -> Outcome:
    target = view.shown if view.shown and view.shown.question else view.state.best
    if not target:
        raise UserError("There is no best script to edit until the baseline is measured.")
    return OpenEditor(target)


def revert(view: ViewModel) -> Outcome:
    shown = view.shown_or_problem()
    if shown.kind == "baseline":
        raise UserError("The baseline cannot be reverted. Select a kept experiment in the history.")
    if shown.status != "kept":
        raise UserError(f"{_is(view, shown)}. Select a kept experiment in the history to revert it.")
    detail = f"{named(shown)}\nIts edit leaves the best code, later keeps stay, and the result is measured."
    return confirm(f"Revert #{shown.id}?", detail, "revert", commands.Revert(shown.id))


def rewind(view: ViewModel, number: int) -> Outcome:
    """Offered where a revert conflicts."""
    line, experiments = view.state.best_history, view.state.experiments
    later = [other for other in line[line.index(number) + 1 :] if experiments[other].status == "kept"]
    dropped = one_line(", ".join(f"#{other}" for other in later))
    detail = (
        f"Later keeps changed the same code, so #{number} cannot come out alone.\nThis also drops {dropped}."
    )
    return confirm(
        f"Go back to just before #{number}?", detail, "go back", commands.Revert(number, rewind=True)
    )


def retry(view: ViewModel) -> Outcome:
    shown = view.shown_or_problem()
    if shown.status not in ("reverted", "crashed"):
        raise UserError(f"{_is(view, shown)}. Select a reverted or crashed experiment to try it again.")
    return commands.Retry(shown.id)


def undo(view: ViewModel) -> Outcome:
    last = last_revert(view.state)
    detail = f"{named(last)}\nWhat it took out goes back into the best code, and the result is measured."
    return confirm(f"Undo #{last.id}?", detail, "undo", commands.Undo(last.id))


def steer(view: ViewModel) -> Outcome:
    title = "Tell the agent something. It stays in force until you withdraw it with w."
    return Prompt(title, lambda text: commands.Say(text.strip()) if text.strip() else None)


def withdraw(view: ViewModel) -> Outcome:
    standing = [message for message in view.state.messages if not message.withdrawn][-MOST_CHOICES:]
    if not standing:
        raise UserError("No message is in force. Press s to send one.")
    if len(standing) == 1:
        text = one_line(standing[0].text, 300)
        return confirm("Withdraw this message?", f"“{text}”", "withdraw", commands.Withdraw(standing[0].id))
    choices = (
        Choice(str(key), one_line(message.text), commands.Withdraw(message.id))
        for key, message in enumerate(reversed(standing), 1)
    )
    return Question("Withdraw which message?", "", tuple(choices))


def consider_offers(view: ViewModel) -> Outcome:
    asked = [confirm(f"{one_line(offer.title)}?", offer.detail, "go ahead", offer) for offer in view.offers]
    if len(asked) < 2:
        if not asked:
            raise UserError("There is nothing on offer.")
        return asked[0]
    choices = (Choice(str(key), ask.title[:-1], ask) for key, ask in enumerate(asked[:MOST_CHOICES], 1))
    return Question("Which one?", "", tuple(choices))


def leave(view: ViewModel) -> Outcome:
    if not view.attachment.controls or not view.record.alive:
        return Leave()
    choices = (
        Choice("y", "quit, and keep it running", Leave()),
        Choice("s", "stop it and quit", Leave(stop=True)),
    )
    return Question("Leave the campaign running?", "It needs neither this screen nor this terminal.", choices)
