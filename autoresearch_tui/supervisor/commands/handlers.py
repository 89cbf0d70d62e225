"""Carries out the user's commands. A command's effects and its acknowledgement are one transaction."""

import os
import time
from typing import assert_never

import msgspec
from msgspec.structs import replace

from ...agents.base import make_agent
from ...agents.validate import already_run, tampering, unusable
from ...campaign import commands as c
from ...campaign import events as e
from ...campaign import preconditions
from ...campaign.commands import Inbox
from ...campaign.settings import AGENT_OPTIONS, changed, flag, reconfigured
from ...campaign.state import Experiment, State
from ...campaign.storage.reader import CampaignReader
from ...campaign.values import Result
from ...errors import UserError
from ...files import replace_file
from ...lifecycle import has_time_for_ideas, meets_target, patience_left
from ...script.constants import describe
from ...script.edits import Files, changed_constants
from ...text import clean, one_line
from ..storage import commits
from ..storage.git_sync import checked_out_notice
from ..storage.writer import CampaignWriter
from . import agent_check, reverts, studies
from .reverts import Outcome


def serve(writer: CampaignWriter) -> None:
    inbox = Inbox(writer.folder.inbox)
    for name, command in inbox.read():
        if name not in writer.state.replies:  # or a kill came between the journal and the inbox
            try:
                writer.record(*studies.left_by_a_kill(writer.state), *_answer(writer, name, command))
            except agent_check.StillChecking:
                continue
        inbox.remove(name)


def _answer(writer: CampaignWriter, name: str, command: c.AnyCommand | None) -> list[e.Event]:
    try:
        if command is None:
            raise UserError("A file in the inbox is not a command that this version knows.")
        preconditions.check(writer.state, command)
        message, events = _apply(writer, command)
    except UserError as refusal:
        return [
            e.Acknowledged(name, False, str(refusal), conflict=isinstance(refusal, reverts.RevertConflict))
        ]
    if any(isinstance(event, e.Promoted) for event in events):
        message = f"{message} {checked_out_notice(writer.campaign.git, writer.state)}".rstrip()
    opened = next((event.experiment for event in events if isinstance(event, e.Opened)), None)
    return [*events, e.Acknowledged(name, True, message, experiment=opened)]


def _apply(writer: CampaignWriter, command: c.AnyCommand) -> Outcome:
    campaign, state = writer.campaign, writer.state
    match command:
        case c.Pause():
            reply = "Pausing once what is running has finished." if state.in_flight else "Paused."
            return reply, [e.Paused(reason="paused by you", by_user=True)]
        case c.Resume():
            return _resume(state)
        case c.Stop() if state.stopped:
            return "Already stopped.", []
        case c.Stop():
            return "Stopped.", [*writer.dropped_runs(), e.Stopped(reason="stopped by you", by_user=True)]
        case c.Abort(number):
            return _abort(state, state.experiments[number])
        case c.Approve(number) if command.overrule:
            return reverts.overrule(campaign, state.experiments[number])
        case c.Approve(number) if (keep := state.experiments[number]).flag:
            approved = e.Decided(number, "kept", "user", keep.reason, keep.evidence)
            return f"Approved #{number}, which is no longer flagged.", [approved]
        case c.Approve(number):
            return f"Approved #{number}.", [e.Answered(experiment=number, by="user")]
        case c.Reject(number, note):
            rejected = _turned_down(state.experiments[number], "rejected by you", one_line(note, 500))
            return f"Rejected #{number}.", [rejected]
        case c.Revert(number, rewind):
            return (reverts.rewind if rewind else reverts.revert)(campaign, state.experiments[number])
        case c.Undo(number):
            return reverts.undo(campaign, state.experiments[number])
        case c.Retry(number):
            return _retry(campaign, state.experiments[number])
        case c.Edit():
            return _edit(campaign, command)
        case c.Say(text, once):
            return _say(state, clean(text).strip(), once)
        case c.Withdraw(number):
            return f"Withdrew message {number}.", [e.Withdrawn(message=number)]
        case c.Verify(pairs, budget):
            return studies.verify(state, pairs, budget)
        case c.Ablate(seeds):
            return studies.ablate(state, seeds)
        case c.Drop(keeps):
            return studies.drop(campaign, keeps)
        case c.Set(options):
            return _set(state, options)
        case _:
            assert_never(command)


def _turned_down(experiment: Experiment, reason: str, note: str = "") -> e.Decided:
    reason = f"{reason}: {note}" if note else reason
    return e.Decided(experiment=experiment.id, status="reverted", by="user", reason=reason, note=note)


def _resume(state: State) -> Outcome:
    """Resuming also lifts a limit that has been reached, and tries a broken agent again."""
    reply = "Resumed."
    events: list[e.Event] = [e.Resumed()]
    limit, finished = state.settings.experiments, state.stopped and not state.stopped.failed
    reached = {
        "experiments": limit is not None and state.ideas >= limit and finished and not state.pending,
        "target": meets_target(state) and finished,
        "patience": patience_left(state) <= 0 and finished and not state.pending,
        "hours": not has_time_for_ideas(state) and state.pid != os.getpid(),  # not while its supervisor runs
    }
    lifted = {name: None for name, spent in reached.items() if spent}
    if lifted and state.best:
        events.append(e.Configured(settings=changed(state.settings, lifted), names=tuple(lifted)))
        reply = f"Resumed, and lifted the limit of {' and '.join(map(flag, lifted))}, which had been reached."
    if state.away and state.away.why == "broken":
        events.append(e.AgentBack())
    return reply, events


def _abort(state: State, experiment: Experiment) -> Outcome:
    number = experiment.id
    match preconditions.abort_effect(state, experiment):
        case "drop idea":
            # A lone idea may be waiting for a repeat of the best, which nothing needs once it is gone.
            ended = [
                _ended(state, other)
                for other, run in state.in_flight.items()
                if other == number or (run.purpose == "noise" and len(state.pending) == 1)
            ]
            return f"Aborted #{number}.", [*ended, _turned_down(experiment, "aborted by you")]
        case "end repeat":
            return f"Aborted this repeat of #{number}.", [_ended(state, number)]
        case "end study":
            return studies.suspend(state)
        case "pause":
            reply = f"Aborted the run of #{number} and paused, since it is needed. Resuming runs it again."
            dropped = e.RunDropped(experiment=number, run=state.in_flight[number].number)
            return reply, [dropped, e.Paused(reason="you aborted a needed run", by_user=True)]


def _ended(state: State, number: int) -> e.RunFinished:
    run = state.in_flight[number]
    result = Result(cause="aborted", detail="by you", seconds=round(time.time() - run.started, 3))
    return e.RunFinished(experiment=number, run=run.number, result=result)


def _retry(campaign: CampaignReader, idea: Experiment) -> Outcome:
    files, description = reverts.applied_to_best(campaign, idea), f"Retry #{idea.id}: {idea.description}"
    new = commits.opened(campaign, files, description, author="user", targets=(idea.id,))
    return f"#{idea.id} will be tried again, as #{new.experiment}.", [new]


def _edit(campaign: CampaignReader, command: c.Edit) -> Outcome:
    state, best = campaign.state, campaign.state.require_best()
    edited, before = state.experiment(command.experiment), commits.best_files(campaign)
    files = _edit_on_best(campaign, edited, command)
    tampered = tampering(campaign, best.code.commit, before, files)
    if tampered and not command.force:
        raise UserError(f"Your edit {tampered.what}. It could win falsely; `try --force` runs it anyway.")
    summary = describe(changed_constants(before, files))
    description = command.description or (
        f"Your edit: {summary}" if summary else f"Your edit of #{edited.id}"
    )
    new = replace(commits.opened(campaign, files, description, author="user"), awaited=command.awaited)
    if command.as_written:  # if it is kept, the user's next edit is told from this one
        path = campaign.folder.as_written(new.experiment)
        path.parent.mkdir(exist_ok=True)
        replace_file(path, msgspec.json.encode(command.as_written))
    reply = f"Your edit will run as #{new.experiment}."
    if tampered:
        reply += f" It {tampered.what}. If it is kept, it is flagged."
    if twin := already_run(state, best.id, new.code.fingerprint):
        reply += f" #{twin.id}, which is {twin.status}, has the same code."
    replaced = [_turned_down(edited, f"replaced by your edit, #{new.experiment}")] if edited.question else []
    return reply, [new, *replaced]


def _edit_on_best(campaign: CampaignReader, edited: Experiment, command: c.Edit) -> Files:
    """The best's files with the user's change, and with that of a waiting idea that they edited."""
    state = campaign.state
    code = next((code for code in edited.earlier if code.commit == command.commit), edited.code)
    before = code.commit if edited.promoted else code.parent
    if problem := unusable(state.settings, campaign.files_at(before), command.files):
        raise UserError(problem)
    files = commits.carried_over(campaign, before, command.files)
    if files is None:
        raise UserError(f"Your edit conflicts with #{state.best_id}, which became the best meanwhile.")
    if commits.is_best(campaign, files):
        raise UserError("Your edit has the same code as the best, so there is nothing to run.")
    return files


def _say(state: State, text: str, once: bool) -> Outcome:
    number, kind = len(state.messages) + 1, state.settings.agent_kind
    caveat = "" if kind.reads_messages else f" {kind.title} cannot read it; another agent will."
    reply = f"Queued as message {number}{', for one edit' if once else ''}.{caveat}"
    return reply, [e.Said(message=number, text=text, once=once)]


def _set(state: State, options: dict[str, str]) -> Outcome:
    settings = reconfigured(state.settings, options)
    reply = ", ".join(f"{flag(name)} is now {options[name]}" for name in options) + "."
    if {*AGENT_OPTIONS} & {*options}:
        agent = make_agent(settings)
        preconditions.require_consent(settings, state.conditions)
        supervising = state.pid == os.getpid() and not state.stopped  # or else `run` will check it
        if settings.agent_kind.language_model and not (
            supervising and agent_check.confirm(agent, repr(settings))
        ):
            reply += " It is checked before its first idea, and `status` shows any fault."
    return reply, [e.Configured(settings=settings, names=tuple(options))]
