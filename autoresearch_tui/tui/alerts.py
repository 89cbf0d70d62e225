"""What the user should hear of: what happened while they were away, and what is worth a bell."""

import os
import time
import zlib
from collections import Counter

from ..campaign import metrics
from ..campaign.repository import editable
from ..campaign.source import Attachment, CampaignSource
from ..campaign.state import State
from ..summaries import summary
from ..text import figure, one_line, rough_duration
from .preferences import recall, remember


class LastVisit:
    """When the user last had this campaign on screen, how many experiments it had, and its best."""

    def __init__(self, attachment: Attachment) -> None:
        self._source = attachment.source
        self._name = attachment.identity and f"seen-{zlib.crc32(os.fsencode(attachment.identity)):08x}"

    def save(self) -> None:
        state = self._source.state
        if self._name:
            best = -1 if state.best_id is None else state.best_id
            remember(self._name, f"{time.time()} {len(state.experiments)} {best}")

    def since(self) -> str:
        try:
            at, seen, best = map(float, recall(self._name).split())
        except ValueError:
            return ""
        state = self._source.state
        new = [
            experiment
            for experiment in state.experiments
            if experiment.id >= seen or (experiment.decided or 0) > at
        ]
        counts: Counter[str] = Counter(
            experiment.status
            for experiment in new
            if experiment.kind == "idea" and experiment.status != "pending"
        )
        if not counts:
            return ""
        ago, tally = rough_duration(time.time() - at), summary.tally_text(counts)
        return f"Since you last looked, {ago} ago: {tally}.{_new_best(state, int(best))}"


def _new_best(state: State, before: int) -> str:
    if not state.best or state.best.id == before or state.best.score is None:
        return ""
    old = figure(state.experiments[before].score) if 0 <= before < len(state.experiments) else ""
    return f" The best is now {figure(state.best.score)}" + (f", from {old}." if old else ".")


class Alerts:
    """Each call to `new` gives the sentences that have become true since the last."""

    def __init__(self, source: CampaignSource) -> None:
        self._source = source
        self._known = self._standing()

    def new(self) -> list[str]:
        before, self._known = self._known, self._standing()
        return [text for key, text in self._known.items() if key not in before]

    def _standing(self) -> dict[object, str]:
        state, found = self._source.state, dict[object, str]()
        for experiment in state.waiting():
            found[experiment.question] = f"#{experiment.id} is waiting for your approval"
        if state.best and state.best.id and state.best.evidence == "confirmed":
            found[state.best.id] = f"#{state.best.id} is a confirmed new best: {figure(state.best.score)}"
        found |= {warning: warning for warning in metrics.warnings(state)}
        if state.pause and not state.pause.by_user:
            found[state.pause] = f"The campaign paused: {state.pause.reason}"
        if state.away and state.away.why == "cap":
            found["cap"] = state.away.reason
        if state.stopped or (state.pid and not self._source.alive):
            found["stopped"] = f"The campaign {''.join(summary.running_state(state, self._source.alive))}"
        return found


def notification(text: str) -> str:
    """A bell, and OSC 9, which many terminals show on the desktop. tmux passes it on only when wrapped."""
    sequence = f"\x1b]9;autoresearch: {one_line(text)}\x07"
    return "\x07" + (f"\x1bPtmux;\x1b{sequence}\x1b\\" if os.environ.get("TMUX") else sequence)


def parting_lines(attachment: Attachment) -> list[str]:
    """How to come back, and how to get at the best."""
    state = attachment.source.state
    if not attachment.controls:
        return []
    tag = one_line(state.tag)
    if attachment.source.alive:
        lines = [
            f"Campaign {tag} keeps running.",
            "`autoresearch` comes back to it; `autoresearch stop` ends it.",
        ]
    else:
        lines = [f"Campaign {tag} is stopped.", "`autoresearch` opens it again, and p resumes it."]
    verb = "are" if state.settings.patterns[1:] else "is"
    lines.append(f"{editable.names(state.settings)} on disk {verb} unchanged.")
    if best := state.best:
        score = "" if best.score is None else f" ({one_line(state.settings.metric)} {figure(best.score)})"
        lines.append(f"The best code, #{best.id}{score}, is on the branch {one_line(state.branch)}.")
        merge = f"`{command}` takes it; " if (command := summary.merge_command(state)) else ""
        lines.append(f"{merge}`autoresearch export` writes it out; `autoresearch report` sums up the night.")
    return lines
