"""What each key that controls the campaign would do just now. A handler changes nothing itself.

It picks the experiment that the user means, and words the question. Whether the command applies to that
experiment is for campaign/preconditions.py to say, which keymap.Action asks.
"""

import math
from contextlib import suppress

from msgspec.structs import replace

from ..campaign import commands
from ..campaign.preconditions import abort_effect, check, last_revert
from ..campaign.state import Experiment
from ..campaign.user_edits import UserEdits
from ..errors import UserError
from ..judge import studies
from ..judge.headline import verification_runs_left
from ..judge.runs import full_budget
from ..script.edits import Files
from ..summaries.study_summary import Ablation, names, time_for
from ..summaries.summary import messages_in_force
from ..text import figure, one_line
from .effects import (
    MOST_CHOICES,
    Choice,
    Deferred,
    Effect,
    Leave,
    OpenEditor,
    Question,
    Restart,
    TextPrompt,
    confirm,
)
from .panes.diff import diff_between
from .render.labels import named
from .view_model import ViewModel

_ASKING = {"always": "before each run and each keep", "keep": "before each keep", "never": "never"}
_AFTER_ABORT = {
    "drop idea": "The idea is dropped, and the next begins.",
    "end repeat": "Only this repeat ends; the verdict stands.",
    "end study": "The measurement that you asked for stops. Ask again, and it carries on.",
    "pause": "The campaign needs this run, so it pauses.",
}
LONGER = 4  # times the campaign's budget, as offered for verification


def pause(view: ViewModel) -> Effect:
    if view.state.stopped or not view.source.alive:
        return Restart()
    return commands.Pause() if view.state.pause is None else commands.Resume()


def abort(view: ViewModel) -> Effect:
    target = _to_abort(view)
    detail = f"{named(target)}\n{_AFTER_ABORT[abort_effect(view.state, target)]}"
    return confirm(f"Abort #{target.id}?", detail, "abort", commands.Abort(target.id))


def _to_abort(view: ViewModel) -> Experiment:
    """The experiment that is running on screen or was selected, or else the only one that is running."""
    state, shown = view.state, view.require_shown()
    if view.source.alive and (shown.running or not view.is_live):
        with suppress(UserError):
            check(state, commands.Abort(shown.id))
            return shown
    if not state.in_flight or not view.source.alive:
        raise UserError("Nothing is running.")
    if len(state.in_flight) > 1:
        raise UserError("Several experiments are running. Select the one to abort in the history.")
    return state.experiments[next(iter(state.in_flight))]


def approve(view: ViewModel) -> Effect:
    shown = view.shown
    if shown and shown.status == "reverted" and not view.state.waiting():
        detail = (
            f"{named(shown)}\nIt was reverted: {one_line(shown.reason)}\nIts edit goes into the best code."
        )
        overrule = commands.Approve(shown.id, shown.code.commit, overrule=True)
        return confirm(f"Overrule the judge and keep #{shown.id}?", detail, "keep it", overrule)
    if shown and shown.flag:
        detail = f"{named(shown)}\nIt was flagged because {one_line(shown.flag)}.\nIt stays in the best code."
        return confirm(
            f"Is the gain of #{shown.id} real?",
            detail,
            "it is",
            commands.Approve(shown.id, shown.code.commit),
        )
    waiting = _waiting(view)
    command = commands.Approve(waiting.id, waiting.code.commit)
    if not waiting.question or waiting.question.about == "run":
        return command
    evidence = one_line(waiting.question.evidence, 400) or f"It scored {figure(waiting.score)}."
    return confirm(
        f"Keep #{waiting.id}?", f"{named(waiting)}\n{evidence}\nIt becomes the best.", "keep it", command
    )


def reject(view: ViewModel) -> Effect:
    return commands.Reject(_waiting(view).id)


def reject_with_note(view: ViewModel) -> Effect:
    number = _waiting(view).id
    title = f"Tell the agent why you reject #{number}."
    return TextPrompt(title, lambda text: commands.Reject(number, text.strip()) if text.strip() else None)


def _waiting(view: ViewModel) -> Experiment:
    """The question is answered only where the panes show it, so nothing is approved unseen."""
    if view.shown and view.shown.question:
        return view.shown
    if waiting := view.state.waiting():
        raise UserError(f"#{waiting[0].id} is the one waiting. Press esc to see it first.")
    raise UserError("Nothing is waiting for you. Press m to be asked before a keep.")


def change_asking(view: ViewModel) -> Effect:
    """The strictest comes first, since enter picks it."""
    detail = f"Now: {_ASKING[view.state.settings.ask]}."
    if waiting := one_line(", ".join(f"#{experiment.id}" for experiment in view.state.waiting())):
        detail += f"\nWaiting for you: {waiting}. What you are no longer asked about goes ahead unapproved."
    choices = (
        Choice(str(key), label, commands.Set({"ask": ask}))
        for key, (ask, label) in enumerate(_ASKING.items(), 1)
    )
    return Question("When should it ask for your approval?", detail, tuple(choices))


def edit(view: ViewModel) -> Effect:
    target = view.shown if view.shown and view.shown.question else view.state.best
    if not target:
        raise UserError("There is no best script to edit until the baseline is measured.")
    return OpenEditor(target)


def edit_on_disk(view: ViewModel) -> Effect:
    campaign = view.require_own()

    def question() -> Question:
        user = UserEdits(campaign)
        command = user.on_disk()
        if command.files == user.files:
            raise UserError("The best has your edit already.")
        detail = f"It runs on top of the best, #{user.best.id}. Your files stay as they are."
        return run_edit("Run your edit on disk?", detail, user.files, command)

    return Deferred("Reading your files…", question)


def run_edit(title: str, detail: str, before: Files, command: commands.Edit) -> Question:
    """Shows the diff, and lets the user name it."""
    command = replace(command, awaited=True, force=True)

    def named_as(name: str) -> Effect:
        return replace(command, description=name.strip()) if name.strip() else question

    naming = TextPrompt("Name your edit, and it runs.", named_as)
    choices = Choice("y", "run it", command), Choice("m", "name it first", naming)
    return (question := Question(title, detail, choices, (*diff_between(before, command.files).blocks,)))


def revert(view: ViewModel) -> Effect:
    shown = view.require_shown()
    detail = f"{named(shown)}\nIts edit leaves the best code, later keeps stay, and the result is measured."
    return confirm(f"Revert #{shown.id}?", detail, "revert", commands.Revert(shown.id))


def rewind(view: ViewModel, number: int) -> Effect:
    """Offered where a revert conflicts."""
    bests, experiments = view.state.best_history, view.state.experiments
    later = [other for other in bests[bests.index(number) + 1 :] if experiments[other].status == "kept"]
    dropped = one_line(", ".join(f"#{other}" for other in later))
    detail = (
        f"Later keeps changed the same code, so #{number} cannot come out alone.\nThis also drops {dropped}."
    )
    return confirm(
        f"Go back to just before #{number}?", detail, "go back", commands.Revert(number, rewind=True)
    )


def retry(view: ViewModel) -> Effect:
    return commands.Retry(view.require_shown().id)


def undo(view: ViewModel) -> Effect:
    last = last_revert(view.state)
    detail = f"{named(last)}\nWhat it took out goes back into the best code, and the result is measured."
    return confirm(f"Undo #{last.id}?", detail, "undo", commands.Undo(last.id))


def verify(view: ViewModel) -> Effect:
    state, usual = view.state, full_budget(view.state)
    check(state, commands.Verify())
    detail = f"The baseline and #{state.best_id} run with seeds that no verdict used."
    runs = verification_runs_left(state) or 2 * studies.usual_seeds(state)
    if not (usual and state.conditions and state.conditions.takes_budget):
        return confirm("Verify the gain?", f"{detail}\n{time_for(state, runs)}.", "verify", commands.Verify())
    longer = LONGER * usual
    cost = time_for(state, 2 * studies.usual_seeds(state, longer), longer)
    choices = (
        Choice("1", f"as in the campaign: {time_for(state, runs)}", commands.Verify()),
        Choice("2", f"for {longer:g} s each: {cost}", commands.Verify(budget=longer)),
        Choice("3", "for a time of your choice", TextPrompt("Type the seconds for each run.", _verify_at)),
    )
    return Question("Verify the gain?", f"{detail}\nA longer budget shows whether the gain lasts.", choices)


def _verify_at(text: str) -> Effect:
    if not text.strip():
        return None
    with suppress(ValueError):
        if 0 < (seconds := float(text)) < math.inf:
            return commands.Verify(budget=seconds)
    raise UserError(f"“{one_line(text, 40)}” is not a number of seconds above 0.")


def ablate(view: ViewModel) -> Effect:
    state, study = view.state, studies.latest(view.state)
    check(state, commands.Ablate())
    seeds = studies.usual_seeds(state)
    if not study or not studies.is_current(state, study) or not studies.is_planned(study):
        title, runs = "Measure what each keep is worth?", (len(state.standing_keeps()) + 1) * seeds
    elif left := studies.count_left(study):
        title, runs = "Carry on with the ablation?", left
    else:
        title, runs = "Add seeds to the ablation?", studies.count_left(study, study.seeds + seeds)
    detail = f"#{state.best_id} runs as it is, and without each keep in turn. It stays the best."
    return confirm(title, f"{detail}\nUp to {time_for(state, runs)}.", "measure", commands.Ablate())


def drop(view: ViewModel) -> Effect:
    study = studies.latest(view.state)
    ablation = Ablation(view.state, study) if study else None
    if not ablation or not (keeps := ablation.to_drop):
        raise UserError("No keep of the best is known to be worth nothing. W measures that, and R shows it.")
    detail = f"{ablation.offer}\nThe result becomes the best, and u takes that back."
    return confirm(f"Drop {names(keeps)}?", detail, "drop", commands.Drop(keeps))


def steer(view: ViewModel) -> Effect:
    title = "Tell the agent something. It stays in force until you withdraw it with w."
    return TextPrompt(title, lambda text: commands.Say(text.strip()) if text.strip() else None)


def queue_idea(view: ViewModel) -> Effect:
    title = "Describe an idea. The agent makes one edit for it."
    return TextPrompt(title, lambda text: commands.Say(text.strip(), once=True) if text.strip() else None)


def withdraw(view: ViewModel) -> Effect:
    standing = messages_in_force(view.state)[-MOST_CHOICES:]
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


def consider_offers(view: ViewModel) -> Effect:
    if not view.offers:
        raise UserError("There is nothing on offer.")
    choices = []
    for key, offer in enumerate(view.offers[:MOST_CHOICES], 1):
        title = one_line(offer.title)
        choices.append(Choice(str(key), title, confirm(f"{title}?", offer.detail, "go ahead", offer)))
    return choices[0].effect if len(choices) == 1 else Question("Which one?", "", tuple(choices))


def leave(view: ViewModel) -> Effect:
    if not view.attachment.controls or not view.source.alive:
        return Leave()
    choices = (
        Choice("y", "quit, and keep it running", Leave()),
        Choice("s", "stop it and quit", Leave(stop=True)),
    )
    return Question("Leave the campaign running?", "It needs neither this screen nor this terminal.", choices)
