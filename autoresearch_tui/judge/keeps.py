"""A keep is measured on after its verdict, and its score and label follow what all its runs then show."""

from msgspec.structs import replace

from ..campaign.events import Reassessed
from ..campaign.state import Experiment, State
from ..campaign.values import RunSpec
from .compare import Comparison, latest_comparison, nearest
from .headline import has_stood_long, usual_pairs, verification_run
from .noise import Repeats
from .runs import (
    for_verdicts,
    mean,
    new_seed,
    recent_bests,
    repeat,
    runs_of,
    scored,
    undisturbed,
    unpaired_seed,
)

PROMISING = 1.6  # in standard errors: a keep that gains this much is run until it is confirmed,
CONFIRMING_RUNS = 5  # or has this many runs


def spare_run(state: State) -> RunSpec | None:
    """A run that no verdict is waiting for. Ask when a worker is free, before a new idea starts."""
    return _repeat(state) or (verification_run(state, usual_pairs(state)) if has_stood_long(state) else None)


def _repeat(state: State) -> RunSpec | None:
    best = state.best
    if not best or not (runs := for_verdicts(runs_of(best))) or runs[-1].score is None:
        return None
    repeats, base = Repeats(state), state.base_of(best)
    theirs = for_verdicts(runs_of(base)) if base else []
    side, seed = best, new_seed(runs, theirs)
    if len(runs) > 1:  # one run is never enough: a new best may be the first that varies
        if best is state.experiments[-1]:  # while ideas win one after another, a label can wait
            return None
        found = _assessed(repeats, best)
        if not base or not found or not _is_promising(best, found) or len(runs) >= CONFIRMING_RUNS:
            return None
        if (paired := unpaired_seed(runs, for_verdicts(found.theirs))) is not None:
            seed = paired
        elif len(found.theirs) < len(found.ours) and len(theirs) < CONFIRMING_RUNS:
            side, seed = base, unpaired_seed(theirs, runs) or seed
    return replace(repeat(state, side, "noise", seed=seed), worker=repeats.groups.worker_for(runs[-1]))


def _is_promising(keep: Experiment, found: Comparison) -> bool:
    return keep.evidence == "within noise" and found.gain > PROMISING * found.error > 0


def reassessed(state: State) -> list[Reassessed]:
    """What has changed about the recent keeps. Ask after each full run of one."""
    repeats, events = Repeats(state), []
    for keep in recent_bests(state):
        runs = runs_of(keep)
        of_its_time = runs if keep is state.best else for_verdicts(runs)
        if keep.status != "kept" or not (latest := (undisturbed(of_its_time) or scored(of_its_time))[-1:]):
            continue
        was = Reassessed(keep.id, keep.score, keep.gain, keep.evidence, keep.reason, at=0.0)
        now = replace(was, score=mean(nearest(repeats, latest[0], runs)))
        if (found := _assessed(repeats, keep)) and (base := state.base_of(keep)):
            now = replace(now, gain=found.gain)
            if keep.evidence not in (None, "simpler"):
                now = replace(now, evidence=found.evidence, reason=found.text(base))
        if (now.score, now.gain, now.evidence) != (was.score, was.gain, was.evidence):
            confirms = now.evidence == "confirmed" != was.evidence
            events.append(Reassessed(keep.id, now.score, now.gain, now.evidence, now.reason, confirms))
    return events


def _assessed(repeats: Repeats, keep: Experiment) -> Comparison | None:
    base = repeats.state.base_of(keep) if keep.kind == "idea" else None
    return latest_comparison(repeats, keep, base, final=True) if base else None
