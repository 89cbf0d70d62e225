"""The one function that turns events into state. Each event costs the same however long the campaign is."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar, get_args

from . import events as e
from .settings import AGENT_OPTIONS
from .state import Experiment, Message, Run, State, Study, Variant

E = TypeVar("E", bound=e.Event)
_MEANINGS: dict[type[e.Event], Callable[[State, Any], None]] = {}


def fold(state: State, events: Iterable[e.Event]) -> State:
    for event in events:
        if event.at > state.updated:
            state.elapsed += event.at - state.updated
        _MEANINGS[type(event)](state, event)
        state.updated = event.at
        state.version += 1
    return state


def _meaning(apply: Callable[[State, E], None]) -> Callable[[State, E], None]:
    _MEANINGS[apply.__annotations__["event"]] = apply
    return apply


@_meaning
def _created(state: State, event: e.Created) -> None:
    state.tag, state.settings, state.start = event.tag, event.settings, event.start
    state.created, state.carried, state.inherited = event.at, event.carried, event.inherited
    state.tried, state.old_outputs = event.tried, ""
    state.conditions, state.remarks, state.elapsed = None, event.remarks, 0.0
    _set_deadline(state, event.at)


@_meaning
def _configured(state: State, event: e.Configured) -> None:
    before, now = state.settings, event.settings
    if (before.holdout_command, before.held_out) != (now.holdout_command, now.held_out):
        state.software = state.same_files_since = state.software + 1
    state.settings = now
    if "hours" in event.names:
        _set_deadline(state, event.at)
    if {*AGENT_OPTIONS, "max_cost"} & {*event.names}:
        state.away = None


def _set_deadline(state: State, now: float) -> None:
    state.deadline = now + state.settings.hours * 3600 if state.settings.hours else None


@_meaning
def _prepared(state: State, event: e.Prepared) -> None:
    before, now = state.conditions, event.conditions
    if before and (before.software, before.wall_clock) != (now.software, now.wall_clock):
        state.software += 1
    state.conditions = event.conditions


@_meaning
def _files_changed(state: State, event: e.FilesChanged) -> None:
    state.software = state.same_files_since = state.software + 1
    state.files_changed = event


@_meaning
def _outputs_found(state: State, event: e.OutputsFound) -> None:
    state.old_outputs = event.paths


@_meaning
def _started(state: State, event: e.Started) -> None:
    state.pid, state.stopped = event.pid, None
    state.faults.clear()  # the user may have mended the machine, and workers are numbered afresh
    if state.away and state.away.why == "broken":
        state.away = None  # a new process may have a new key


@_meaning
def _stopped(state: State, event: e.Stopped) -> None:
    if event.by_user or event.failed:
        state.awaited.clear()
    state.pid, state.stopped = None, event
    _study_ended(state, e.StudyEnded(interrupted=True))


@_meaning
def _paused(state: State, event: e.Paused) -> None:
    state.pause = event
    if event.streak:
        state.streaks[event.streak] = len(state.experiments)


@_meaning
def _resumed(state: State, event: e.Resumed) -> None:
    state.pause = None


@_meaning
def _opened(state: State, event: e.Opened) -> None:
    if event.experiment != len(state.experiments):
        raise ValueError(f"experiment {event.experiment} is out of order")
    state.experiments.append(
        Experiment(
            id=event.experiment,
            code=event.code,
            description=event.description,
            kind=event.kind,
            author=event.author,
            targets=event.targets,
            usage=event.usage,
            thinking_seconds=event.thinking_seconds,
            opened=event.at,
        )
    )
    state.pending[event.experiment] = None
    if event.awaited:
        state.awaited.append(event.experiment)
    state.ideas += event.kind == "idea"


@_meaning
def _amended(state: State, event: e.Amended) -> None:
    experiment = state.experiments[event.experiment]
    experiment.earlier += (experiment.code,)
    experiment.code, experiment.score, experiment.gain = event.code, None, None
    experiment.description = event.description or experiment.description
    if event.why == "repair":
        experiment.repairs += 1
        experiment.may_run, experiment.may_keep = False, None  # the user has not seen this code


@_meaning
def _run_started(state: State, event: e.RunStarted) -> None:
    experiment = state.subject(event.experiment, event.variant)
    run = Run(  # spelled out, since this is the hottest path of opening a campaign
        experiment=event.experiment,
        kind=event.kind,
        purpose=event.purpose,
        seed=event.seed,
        budget=event.budget,
        worker=event.worker or 0,
        pace=event.pace,
        variant=event.variant,
        number=event.run,
        commit=experiment.code.commit,
        software=state.software,
        order=state.version,
        started=event.at,
    )
    experiment.runs.append(run)
    if state.study and event.variant is not None:
        state.study.same_files_since = state.same_files_since
    state.in_flight[experiment.id] = run


@_meaning
def _run_finished(state: State, event: e.RunFinished) -> None:
    experiment = state.subject(event.experiment, event.variant)
    state.in_flight.pop(experiment.id).result = event.result
    if experiment.status == "pending" or experiment.score is None:
        experiment.score = experiment.full_score()


@_meaning
def _run_dropped(state: State, event: e.RunDropped) -> None:
    run = state.in_flight.pop(event.experiment, None)
    state.subject(event.experiment, run.variant if run else None).runs.pop()


@_meaning
def _worker_failed(state: State, event: e.WorkerFailed) -> None:
    state.faults[event.worker] = event


@_meaning
def _worker_mended(state: State, event: e.WorkerMended) -> None:
    del state.faults[event.worker]


@_meaning
def _asked(state: State, event: e.Asked) -> None:
    state.experiments[event.experiment].question = event


@_meaning
def _answered(state: State, event: e.Answered) -> None:
    experiment = state.experiments[event.experiment]
    if experiment.question and experiment.question.about == "keep":
        experiment.may_keep = event.by
    experiment.question, experiment.may_run = None, True


@_meaning
def _decided(state: State, event: e.Decided) -> None:
    experiment = state.experiments[event.experiment]
    if (event.status, event.by, experiment.kind) == ("reverted", "judge", "idea") and not experiment.runs:
        state.ideas -= 1  # overtaken before it ran, so another is asked for in its place
    experiment.status, experiment.by, experiment.reason = event.status, event.by, event.reason
    experiment.evidence, experiment.decided, experiment.question = event.evidence, event.at, None
    experiment.flag, experiment.note = event.flag, event.note
    experiment.gain = experiment.gain if event.gain is None else event.gain
    if event.status == "pending":  # the verdict is taken back
        experiment.by, experiment.decided, state.pending[experiment.id] = None, None, None
    else:
        state.pending.pop(experiment.id, None)
        if experiment.id in state.awaited:
            state.awaited.remove(experiment.id)


@_meaning
def _reassessed(state: State, event: e.Reassessed) -> None:
    keep = state.experiments[event.experiment]
    keep.score, keep.gain, keep.evidence, keep.reason = event.score, event.gain, event.evidence, event.reason


@_meaning
def _verification_asked(state: State, event: e.VerificationAsked) -> None:
    state.pairs_asked = event.pairs


@_meaning
def _study_asked(state: State, event: e.StudyAsked) -> None:
    if event.study == len(state.studies):
        best, files = state.best_history[-1], state.same_files_since
        state.studies.append(
            Study(number=event.study, best=best, budget=event.budget, same_files_since=files)
        )
    state.study = state.studies[event.study]
    state.study.seeds, state.study.interrupted = event.seeds, False


@_meaning
def _variant_made(state: State, event: e.VariantMade) -> None:
    if not state.study:
        raise ValueError("a variant was made for no study")
    variant = Variant(
        id=event.experiment,
        code=event.code,
        description="",
        status="other",
        promoted=not event.without,
        number=len(state.variants),
        without=event.without,
        problem=event.problem,
        superseded=event.superseded,
        group=event.group,
    )
    state.variants.append(variant)
    state.study.variants.append(variant)


@_meaning
def _study_ended(state: State, event: e.StudyEnded) -> None:
    if state.study:
        state.study.interrupted, state.study = event.interrupted, None


@_meaning
def _promoted(state: State, event: e.Promoted) -> None:
    best = state.experiments[event.experiment]
    best.promoted = True
    if best.kind == "undo":
        earlier = (state.experiments[number] for number in state.best_history[1:])
        best.restores = tuple(each.id for each in earlier if each.code.fingerprint == best.code.fingerprint)
    state.best_id, state.pairs_asked = event.experiment, 0
    state.best_history.append(event.experiment)
    state.ideas_before_best = state.ideas - sum(each.kind == "idea" for each in state.undecided())


@_meaning
def _acknowledged(state: State, event: e.Acknowledged) -> None:
    state.replies[event.command] = event


@_meaning
def _said(state: State, event: e.Said) -> None:
    state.messages.append(Message(id=event.message, text=event.text, at=event.at, once=event.once))


@_meaning
def _heard(state: State, event: e.Heard) -> None:
    for message in state.messages[: event.message]:
        message.read = not message.once


@_meaning
def _withdrawn(state: State, event: e.Withdrawn) -> None:
    state.messages[event.message - 1].withdrawn = True


@_meaning
def _spent(state: State, event: e.Spent) -> None:
    state.usage += event.usage
    if event.experiment is not None:
        state.experiments[event.experiment].usage += event.usage


@_meaning
def _dry_run_finished(state: State, event: e.DryRunFinished) -> None:
    state.dry_runs += 1
    state.dry_run_seconds += event.seconds


@_meaning
def _notebook_written(state: State, event: e.NotebookWritten) -> None:
    state.notebook = event.text
    if event.afresh:
        state.fresh_start = len(state.experiments)


@_meaning
def _agent_away(state: State, event: e.AgentAway) -> None:
    state.away = event


@_meaning
def _agent_back(state: State, event: e.AgentBack) -> None:
    state.away = None


# An event with no meaning would be written, and then make its journal unreadable.
assert _MEANINGS.keys() == set(get_args(e.Event)), "each event needs a place in Event and a meaning here"
