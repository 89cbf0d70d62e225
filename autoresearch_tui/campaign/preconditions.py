"""When each command applies. The supervisor refuses by these rules, and the screen dims its keys by them.

They look at the state alone. What takes git or an agent, such as whether an edit merges, is found later.
"""

from typing import Literal

from ..errors import UserError
from ..text import clean
from . import commands as c
from .metrics import require_measurable
from .settings import SETTABLE, Settings, changed, flag
from .state import Experiment, State
from .values import Conditions

STANDING_MESSAGES = 20


def check(state: State, command: c.Command) -> None:
    """Raise UserError, with the reason, if the command does not apply now."""
    match command:
        case c.Abort(number):
            abort_effect(state, state.experiment(number))
        case c.Approve(number, commit, overrule):
            experiment = state.experiment(number)
            if not _is_same_edit(experiment, commit):
                raise UserError(f"#{number} has changed since you looked at it, so nothing was approved.")
            if overrule:
                _check_overrule(state, experiment)
            elif not experiment.flag:
                _check_waiting(experiment)
        case c.Reject(number):
            _check_waiting(state.experiment(number))
        case c.Revert(number):
            if (experiment := state.experiment(number)).kind == "baseline":
                raise UserError("The baseline cannot be reverted: there is nothing before it.")
            if experiment.status != "kept":
                raise UserError(
                    f"#{number} is {experiment.status}, and only a kept experiment can be reverted."
                )
        case c.Undo(number):
            if not _is_standing_revert(state.experiment(number)):
                raise UserError(f"#{number} is not a revert that is still in force.")
        case c.Retry(number):
            experiment = state.experiment(number)
            if experiment.status not in ("reverted", "crashed") or experiment.kind != "idea":
                raise UserError(f"#{number} cannot be tried again: only a reverted or crashed idea can.")
        case c.Say(text):
            _check_message(state, text)
        case c.Withdraw(number):
            if not 0 < number <= len(state.messages) or state.messages[number - 1].withdrawn:
                raise UserError(
                    f"Message {number} is not in force. `autoresearch status` lists those that are."
                )
        case c.Verify() if not state.best_id:
            raise UserError("Nothing has been kept, so there is no gain to verify.")
        case c.Verify(budget=float()) if not (state.conditions and state.conditions.takes_budget):
            raise UserError(
                "This script keeps its own time, so it cannot be run at another budget. For that it must "
                "read AUTORESEARCH_BUDGET, or have {budget} in its command."
            )
        case c.Ablate() if not state.standing_keeps():
            raise UserError("The best has no kept change in it, so there is nothing to take out.")
        case c.Set(options):
            limits = changed(state.settings, options).limits
            require_measurable(state, limits if "limit" in options else (), state.best)
            if fixed := [name for name in options if name not in SETTABLE]:
                raise UserError(f"{flag(fixed[0])} cannot be set in a running campaign.")


def abort_effect(
    state: State, experiment: Experiment
) -> Literal["drop idea", "end repeat", "end study", "pause"]:
    """The campaign pauses where it cannot go on without the run."""
    if (run := state.in_flight.get(experiment.id)) and run.variant is not None:
        return "end study"
    if experiment.status == "pending" and experiment.kind == "idea":
        return "drop idea"
    if not experiment.running:
        raise UserError(f"#{experiment.id} is not running.")
    needed = experiment.status == "pending" or experiment.score is None
    unmeasured_best = experiment is state.best and not state.is_measured(experiment)
    return "pause" if needed or unmeasured_best else "end repeat"


def require_consent(settings: Settings, conditions: Conditions | None) -> None:
    exposed = conditions is not None and not conditions.files_protected
    if exposed and settings.agent_kind.language_model and not settings.allow_unsandboxed:
        raise UserError(
            "No sandbox works on this machine, so a language model's code would run with access to your "
            "files. `autoresearch doctor` says how to get one; --allow-unsandboxed accepts the risk."
        )


def last_revert(state: State) -> Experiment:
    """The one that `undo` takes back."""
    for number in reversed(state.best_history):
        if _is_standing_revert(state.experiments[number]):
            return state.experiments[number]
    raise UserError("There is no revert to undo.")


def revert_of(state: State, keep: Experiment) -> Experiment:
    """The revert that took out this keep and no other."""
    for number in reversed(state.best_history):
        if _is_standing_revert(revert := state.experiments[number]) and revert.targets == (keep.id,):
            return revert
    raise UserError(f"#{keep.id} was not reverted by itself. `autoresearch retry {keep.id}` tries it again.")


def _is_standing_revert(experiment: Experiment) -> bool:
    return experiment.kind == "revert" and experiment.status == "kept"


def _check_waiting(experiment: Experiment) -> None:
    if not experiment.question:
        raise UserError(f"#{experiment.id} is not waiting for an answer: it is {experiment.status}.")


def _check_overrule(state: State, experiment: Experiment) -> None:
    number = experiment.id
    if experiment.status != "reverted":
        raise UserError(
            f"#{number} is {experiment.status}, and only a reverted experiment can be kept after all."
        )
    if experiment.promoted:
        revert_of(state, experiment)
    elif all(run.score is None for run in experiment.runs):
        raise UserError(
            f"#{number} has never finished a run. `autoresearch retry {number}` measures it first."
        )
    elif experiment.running:
        raise UserError(f"#{number} is being run. Try again when that has finished.")


def _is_same_edit(experiment: Experiment, commit: str) -> bool:
    """A merge keeps the edit and changes the base; a repair keeps the base and changes the edit."""
    codes = [*experiment.earlier, experiment.code]
    since = next((codes[index:] for index, code in enumerate(codes) if code.commit == commit), [])
    return bool(since) and len({code.base for code in since}) == len(since)


def _check_message(state: State, text: str) -> None:
    if len(text) > c.MESSAGE_LIMIT:
        raise UserError(f"The message has {len(text):,} characters, and the limit is {c.MESSAGE_LIMIT:,}.")
    if not clean(text).strip():
        raise UserError("The message is empty.")
    if sum(not message.withdrawn for message in state.messages) >= STANDING_MESSAGES:
        raise UserError(f"{STANDING_MESSAGES} messages are in force, which is the limit. Withdraw one first.")
