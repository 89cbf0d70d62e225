"""Carries out the user's commands. A command's effects and its acknowledgement are one transaction."""

import time
from collections.abc import Mapping
from typing import assert_never

from ..agents.registry import is_language_model, make_agent
from ..agents.validate import unusable
from ..campaign import commands as c
from ..campaign import events as e
from ..campaign.commands import Inbox
from ..campaign.reader import CampaignReader
from ..campaign.settings import AGENT_OPTIONS, SETTABLE, Settings, changed, flag
from ..campaign.state import Experiment, State
from ..campaign.values import Conditions, Result
from ..errors import UserError
from ..script.constants import changed_constants, describe
from ..text import clean
from . import commits, reverts
from .reverts import Outcome
from .writer import CampaignWriter

STANDING_MESSAGES = 20


def serve(writer: CampaignWriter) -> None:
    inbox = Inbox(writer.folder.inbox)
    for name, command in inbox.read():
        if name not in writer.state.replies:  # or a kill came between the journal and the inbox
            try:
                ok, (message, events) = True, _apply(writer, command)
            except UserError as refusal:
                ok, message, events = False, str(refusal), []
            if any(isinstance(event, e.Promoted) for event in events):
                message = " ".join([message, *writer.campaign.warnings])
            writer.record(*events, e.Acknowledged(command=name, ok=ok, message=message))
        inbox.remove(name)


def _apply(writer: CampaignWriter, command: c.AnyCommand | None) -> Outcome:
    campaign, state = writer.campaign, writer.state
    match command:
        case None:
            raise UserError("A file in the inbox is not a command that this version knows.")
        case c.Pause():
            reply = "Pausing once what is running has finished." if state.in_flight else "Paused."
            return reply, [e.Paused(reason="paused by you", by_user=True)]
        case c.Resume():
            return _resume(state)
        case c.Stop():
            if state.stopped:
                return "Already stopped.", []
            return "Stopped.", [*writer.dropped_runs(), e.Stopped(reason="stopped by you")]
        case c.Abort():
            return _abort(state, state.experiment(command.experiment))
        case c.Approve():
            return _approve(campaign, command)
        case c.Reject():
            experiment = _waiting(state.experiment(command.experiment))
            return f"Rejected #{experiment.id}.", [_turned_down(experiment, "rejected by you")]
        case c.Revert():
            return reverts.revert(campaign, state.experiment(command.experiment), command.rewind)
        case c.Undo():
            return reverts.undo(campaign, state.experiment(command.experiment))
        case c.Retry():
            return _retry(campaign, state.experiment(command.experiment))
        case c.Edit():
            return _edit(campaign, command)
        case c.Say():
            return _say(state, command.text)
        case c.Withdraw():
            if (
                not 0 < command.message <= len(state.messages)
                or state.messages[command.message - 1].withdrawn
            ):
                raise UserError(f"There is no standing message {command.message}.")
            return f"Withdrew message {command.message}.", [e.Withdrawn(message=command.message)]
        case c.Set():
            return _set(state, command.options)
        case _:
            assert_never(command)


def _waiting(experiment: Experiment) -> Experiment:
    if not experiment.question:
        raise UserError(f"#{experiment.id} is not waiting for an answer: it is {experiment.status}.")
    return experiment


def _turned_down(experiment: Experiment, reason: str) -> e.Decided:
    return e.Decided(experiment=experiment.id, status="reverted", by="user", reason=reason)


def _resume(state: State) -> Outcome:
    """Resuming also lifts a limit that has been reached, and tries a broken agent again."""
    reply = "Resumed."
    events: list[e.Event] = [e.Resumed()]
    reached = {
        "experiments": state.settings.experiments is not None and state.ideas >= state.settings.experiments,
        "hours": state.deadline is not None and time.time() >= state.deadline,
    }
    lifted = {name: None for name, spent in reached.items() if spent}
    if lifted and state.stopped and not state.stopped.failed and not state.pending and state.best:
        events.append(e.Configured(settings=changed(state.settings, lifted), names=tuple(lifted)))
        reply = f"Resumed, and lifted the limit of {' and '.join(map(flag, lifted))}, which had been reached."
    if state.away and state.away.why == "broken":
        events.append(e.AgentBack())
    return reply, events


def _abort(state: State, experiment: Experiment) -> Outcome:
    if experiment.status == "pending" and experiment.kind == "idea":
        # A lone idea may be waiting for a repeat of the best, which nothing needs once it is gone.
        own = [
            number
            for number, run in state.in_flight.items()
            if number == experiment.id or (run.purpose == "noise" and len(state.pending) == 1)
        ]
        return f"Aborted #{experiment.id}.", [
            *(_ended(state, number) for number in own),
            _turned_down(experiment, "aborted by you"),
        ]
    if not (run := experiment.running):
        raise UserError(f"#{experiment.id} is not running.")
    if experiment.score is not None and experiment.status != "pending":
        return f"Aborted this repeat of #{experiment.id}.", [_ended(state, experiment.id)]
    reply = f"Aborted the run of #{experiment.id} and paused, since it is needed. Resuming runs it again."
    return reply, [
        e.RunDropped(experiment=experiment.id, run=run.number),
        e.Paused(reason="you aborted a needed run", by_user=True),
    ]


def _ended(state: State, number: int) -> e.RunFinished:
    run = state.in_flight[number]
    result = Result(cause="aborted", detail="by you", seconds=round(time.time() - run.started, 3))
    return e.RunFinished(experiment=number, run=run.number, result=result)


def _approve(campaign: CampaignReader, command: c.Approve) -> Outcome:
    experiment = campaign.state.experiment(command.experiment)
    if not _is_same_edit(experiment, command.commit):
        raise UserError(f"#{experiment.id} has changed since you looked at it, so nothing was approved.")
    if command.overrule:
        return reverts.overrule(campaign, experiment)
    _waiting(experiment)
    return f"Approved #{experiment.id}.", [e.Answered(experiment=experiment.id, by="user")]


def _is_same_edit(experiment: Experiment, commit: str) -> bool:
    """A merge keeps the edit and changes the base; a repair keeps the base and changes the edit."""
    codes = [*experiment.earlier, experiment.code]
    since = next((codes[index:] for index, code in enumerate(codes) if code.commit == commit), [])
    return bool(since) and len({code.base for code in since}) == len(since)


def _retry(campaign: CampaignReader, experiment: Experiment) -> Outcome:
    if experiment.status not in ("reverted", "crashed") or experiment.kind != "idea":
        raise UserError(f"#{experiment.id} is not an idea that was reverted or crashed.")
    script = reverts.applied_to_best(campaign, experiment)
    new = commits.opened(
        campaign,
        script,
        f"Retry #{experiment.id}: {experiment.description}",
        author="user",
        targets=(experiment.id,),
    )
    return f"#{experiment.id} will be tried again, as #{new.experiment}.", [new]


def _edit(campaign: CampaignReader, command: c.Edit) -> Outcome:
    state, experiment = campaign.state, campaign.state.experiment(command.experiment)
    if problem := unusable(state.settings.file, command.script):
        raise UserError(problem)
    code = next(
        (code for code in (*experiment.earlier, experiment.code) if code.commit == command.commit),
        experiment.code,
    )
    script = commits.carried_over(
        campaign, code.commit if experiment.promoted else code.parent, command.script
    )
    if script is None:
        raise UserError(f"Your edit conflicts with #{state.best_id}, which became the best meanwhile.")
    if commits.is_best(state, script):
        raise UserError("Your edit has the same code as the best, so there is nothing to run.")
    constants = changed_constants(commits.script_at(campaign, commits.best_of(state).code.commit), script)
    summary = describe(constants)
    description = command.description or (
        f"Your edit: {summary}" if summary else f"Your edit of #{experiment.id}"
    )
    new = commits.opened(campaign, script, description, author="user")
    replaced = (
        [_turned_down(experiment, f"replaced by your edit, #{new.experiment}")] if experiment.question else []
    )
    return f"Your edit will run as #{new.experiment}.", [new, *replaced]


def _say(state: State, text: str) -> Outcome:
    if len(text) > c.MESSAGE_LIMIT:
        raise UserError(f"The message has {len(text):,} characters, and the limit is {c.MESSAGE_LIMIT:,}.")
    if not (text := clean(text).strip()):
        raise UserError("The message is empty.")
    if sum(not message.withdrawn for message in state.messages) >= STANDING_MESSAGES:
        raise UserError(f"{STANDING_MESSAGES} messages are in force, which is the limit. Withdraw one first.")
    number = len(state.messages) + 1
    caveat = " The tuner cannot read it; another agent will." if state.settings.agent == "tuner" else ""
    return f"Queued as message {number}.{caveat}", [e.Said(message=number, text=text)]


def _set(state: State, options: dict[str, str]) -> Outcome:
    settings = reconfigured(state.settings, options)
    if fixed := [name for name in options if name not in SETTABLE]:
        raise UserError(f"{flag(fixed[0])} cannot be set in a running campaign.")
    reply = ", ".join(f"{flag(name)} is now {options[name]}" for name in options) + "."
    if {*AGENT_OPTIONS} & {*options}:
        make_agent(settings)
        require_consent(settings, state.conditions)
        if is_language_model(settings):
            reply += " It is checked before its first idea, and `status` shows any fault."
    return reply, [e.Configured(settings=settings, names=tuple(options))]


def reconfigured(settings: Settings, options: Mapping[str, object]) -> Settings:
    """The settings with these options. One agent's model means nothing to another, so it is dropped."""
    switched = options.get("agent", settings.agent) != settings.agent
    forgotten = {"model": None} if switched and is_language_model(settings) else {}
    return changed(settings, {**forgotten, **options})


def require_consent(settings: Settings, conditions: Conditions | None) -> None:
    exposed = conditions is not None and not conditions.files_protected
    if exposed and is_language_model(settings) and not settings.allow_unsandboxed:
        raise UserError(
            "No sandbox works on this machine, so a language model's code would run with access to your "
            "files. `autoresearch doctor` says how to get one; --allow-unsandboxed accepts the risk."
        )
