"""Winners that were measured against an older best take turns to be measured against the present one.

Of several measured at once only one can be kept, and its keep would send the rest round again.
"""

from ..campaign.state import Experiment, State


def queued(state: State, room: int) -> set[int]:
    """The ids that wait for their turn, at most `room`. The largest gain goes first."""
    gains = {row.id: gain for row in state.undecided() if (gain := _stale_gain(state, row)) > 0}
    line = sorted(gains, key=gains.__getitem__, reverse=True)
    if not any(_has_its_turn(state, row) for row in state.undecided()):
        line = line[1:]
    return set(line[:room])


def _stale_gain(state: State, row: Experiment) -> float:
    base = state.base_of(row)
    if base is None or base is state.best or _is_stuck(row) or row.id in state.in_flight:
        return 0.0
    before, after = base.score, row.full_score()
    return 0.0 if before is None or after is None else state.gain(before, after)


def _has_its_turn(state: State, row: Experiment) -> bool:
    earlier = (run for run in row.runs if run.commit != row.code.commit)
    won = any(run.kind != "trial" and run.score is not None for run in earlier)
    return won and state.base_of(row) is state.best and not _is_stuck(row)


def _is_stuck(row: Experiment) -> bool:
    """On the user's answer, or on the repair of a crash."""
    return bool(row.question) or any(run.score is None for run in row.finished()[-1:])
