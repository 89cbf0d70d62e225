"""The supervisor's plain log lines, and the few events that call the user."""

import logging
import os
import queue
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from ..campaign import events as e
from ..campaign import metrics
from ..campaign.state import State
from ..errors import UserError
from ..registry import DEFAULT_AGENT
from ..summaries.gain_summary import describe_gain, describe_gain_parts, describe_holdout
from ..summaries.study_summary import progress, variant_run_name
from ..summaries.summary import describe_old_outputs, run_name
from ..text import duration, figure, one_line
from .storage.writer import log

NOTIFY_VARIABLE = "AUTORESEARCH_NOTIFY"  # Apprise URLs hold tokens, so they are never stored


def describe(state: State, event: e.Event) -> str | None:
    match event:
        case e.Started():
            up = f"campaign {state.tag} is up (pid {event.pid}), on branch {state.branch}."
            return f"{up} {needs_from_user(state)}"
        case e.Prepared(conditions=c):
            facts = (
                c.device,
                c.attention,
                c.data,
                c.budget and f"{c.budget:g} s a run",
                f"sandbox: {c.sandbox}",
            )
            known = ", ".join(fact for fact in facts if fact)
            return f"{known}. {' '.join(c.remarks)}" if c.remarks else known
        case e.FilesChanged():
            again = (
                f"the best, #{state.best_id}, is measured again" if state.best else "the baseline runs again"
            )
            return f"{event.paths} changed, so {again}; ideas are compared with new runs only"
        case e.OutputsFound():
            return f"{describe_old_outputs(state)}. --allow-read PATH keeps one in sight"
        case e.Opened():
            return f"#{event.experiment} {event.description}"
        case e.Amended(why="memory"):
            return f"#{event.experiment} is tried again: {event.description}"
        case e.Amended():
            return f"#{event.experiment} has a new commit, after a {event.why}"
        case e.RunFinished():
            return _describe_run(state, event)
        case e.Decided() if event.flag:
            return f"#{event.experiment} kept: {event.reason}. {metrics.warnings(state)[0]}"
        case e.Decided(status="kept") if _breaks_limit(state, event):
            return metrics.warnings(state)[-1]
        case e.Decided():
            return f"#{event.experiment} {event.status}: {event.reason or 'it will be run again'}"
        case e.Asked():
            experiment = state.experiments[event.experiment]
            return f"#{experiment.id} needs your approval to {event.about}: {experiment.description}"
        case e.AgentAway() if state.settings.agent != DEFAULT_AGENT:  # the tuner's reason is the stop's
            wait = f" (trying again in {duration(event.until - event.at)})" if event.until else ""
            return f"{state.settings.agent} is away: {event.reason}{wait}"
        case e.WorkerFailed():
            return f"{event.reason}; checking again in {duration(event.until - event.at)}"
        case e.WorkerMended():
            return f"worker {event.worker} works again"
        case e.Acknowledged():
            return event.message
        case e.Stopped() if state.best_id and not event.failed:
            parts, held_out = describe_gain_parts(state), describe_holdout(state)
            sentences = (
                f"stopped: {event.reason}",
                f"The best, #{state.best_id}, is {describe_gain(state)}",
                parts and f"Gain from: {parts}",
                held_out and f"Held out: {held_out}",
            )
            return ". ".join(filter(None, sentences))
        case e.Reassessed(confirms=True):
            return f"#{event.experiment} is confirmed: {event.reason}"
        case e.Stopped(failed=True):  # the command's error has the lines below the first
            return f"stopped: {event.reason}".splitlines()[0]
        case e.Paused() | e.Stopped():
            return f"{type(event).__name__.lower()}: {event.reason}"
    return None


def _describe_run(state: State, event: e.RunFinished) -> str:
    run, result = state.subject(event.experiment, event.variant).runs[event.run - 1], event.result
    kind = run_name(run) if run.variant is None else variant_run_name(state, run)
    scored = f"{state.settings.metric} {figure(result.score, 6)} {result.unit}".rstrip()
    outcome = f"{result.cause}: {result.detail}" if result.cause else scored
    line = f"#{event.experiment} {kind}, {duration(result.seconds)}: {outcome}"
    if state.best is None and result.score_line:
        line += f" (from: {result.score_line})"
    if result.spoiled:
        line += f" (spoiled: {result.spoiled})"
    left = progress(state) if run.purpose in ("headline", "study") else ""
    return f"{line.rstrip('.')}. {left}" if left else line


def _breaks_limit(state: State, event: e.Decided) -> bool:
    """Whether it leaves a best that breaks a limit, as a baseline may."""
    return event.experiment == state.best_id and bool(state.best and metrics.broken_limit(state, state.best))


def needs_from_user(state: State) -> str:
    """What a campaign that has just started still needs from the user, if anything."""
    if waiting := state.waiting():
        return f"#{waiting[0].id} is waiting: `autoresearch approve` or `autoresearch reject`."
    return "It is paused: `autoresearch resume` carries on." if state.pause is not None else ""


def log_event(state: State, event: e.Event) -> None:
    if line := describe(state, event):
        log.info("%s", line)


def calls_user(state: State, event: e.Event) -> bool:
    match event:
        case e.Reassessed():
            return event.confirms and event.experiment == state.best_id
        case e.Decided():
            is_confirmed = event.evidence == "confirmed" and event.experiment == state.best_id
            return is_confirmed or bool(event.flag) or _breaks_limit(state, event)
        case e.AgentAway():
            return event.alert or event.until is None or event.why == "cap"
        case e.WorkerFailed():
            return event.failures == 2  # once, when a check has confirmed it
        case e.Paused():
            return not event.by_user
    return isinstance(event, e.Asked | e.Stopped | e.FilesChanged)


class Outbox:
    """Delivers lines from a thread, so that a frozen terminal or a dead server never holds up the loop."""

    def __init__(self, deliver: Callable[[str], object]) -> None:
        self._deliver = deliver
        self._lines: queue.Queue[str] = queue.Queue(maxsize=10_000)
        threading.Thread(target=self._work, daemon=True).start()

    def put(self, line: str) -> None:
        with suppress(queue.Full):
            self._lines.put_nowait(line)

    def drain(self, timeout: float) -> None:
        deadline = time.monotonic() + timeout
        while self._lines.unfinished_tasks and time.monotonic() < deadline:
            time.sleep(0.005)

    def _work(self) -> None:
        while True:
            line = self._lines.get()
            with suppress(OSError):  # a closed terminal
                self._deliver(line)
            self._lines.task_done()


class Console(logging.Handler):
    def __init__(self, descriptor: int) -> None:
        super().__init__()
        self.outbox = Outbox(lambda line: os.write(descriptor, line.encode()))

    def emit(self, record: logging.LogRecord) -> None:
        self.outbox.put(f"{time.strftime('%H:%M:%S')} {one_line(record.getMessage(), 1000)}\n")


def notification_urls() -> list[str]:
    return os.environ.get(NOTIFY_VARIABLE, "").split()


def check_notifications() -> None:
    """Raise UserError where a call could never be delivered. Nothing is sent, and no URL is quoted."""
    for number, url in enumerate(notification_urls(), 1):
        try:
            import apprise
        except ImportError:
            raise UserError(
                f"{NOTIFY_VARIABLE} is set, but Apprise is missing. "
                f"Install it: {sys.executable} -m pip install apprise"
            ) from None
        if not apprise.Apprise().add(url):
            raise UserError(
                f"Apprise cannot use URL {number} in {NOTIFY_VARIABLE}. Check its scheme and its token: "
                "it should look like ntfys://my-topic."
            )


class Notifier:
    def __init__(self) -> None:
        self.urls = notification_urls()
        self.outbox = Outbox(self._send)

    def __call__(self, state: State, event: e.Event) -> None:
        if self.urls and calls_user(state, event):
            self.outbox.put(one_line(f"{state.tag}: {describe(state, event)}", 1000))

    def _send(self, line: str) -> None:
        import apprise

        if not apprise.Apprise(list(self.urls)).notify(
            line, "autoresearch", body_format=apprise.NotifyFormat.TEXT
        ):
            log.warning("A notification could not be delivered.")
