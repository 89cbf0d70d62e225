"""The order in which ideas that beat an older best are merged onto the present one."""

from ..campaign.state import Experiment, State


def waiting_to_merge(state: State, room: int) -> set[int]:
    """The ids of winners on an older best that wait their turn, at most `room`. The largest gain goes first.

    Of several measured at once only one could be kept, and its keep would send the rest round again.
    """
    gains = {
        experiment.id: gain
        for experiment in state.undecided()
        if (gain := _stale_gain(state, experiment)) > 0
    }
    waiting = sorted(gains, key=gains.__getitem__, reverse=True)
    if not any(has_its_turn(state, experiment) for experiment in state.undecided()):
        waiting = waiting[1:]
    return set(waiting[:room])


def _stale_gain(state: State, experiment: Experiment) -> float:
    base = state.base_of(experiment)
    if base is None or base is state.best or _is_stuck(experiment) or experiment.id in state.in_flight:
        return 0.0
    before, after = base.score, experiment.full_score()
    return 0.0 if before is None or after is None else state.gain(before, after)


def has_its_turn(state: State, experiment: Experiment) -> bool:
    earlier = (run for run in experiment.runs if run.commit != experiment.code.commit)
    won = any(run.kind != "trial" and run.score is not None for run in earlier)
    return won and state.base_of(experiment) is state.best and not _is_stuck(experiment)


def _is_stuck(experiment: Experiment) -> bool:
    """On the user's answer, or on the repair of a crash."""
    return bool(experiment.question) or any(run.score is None for run in experiment.finished()[-1:])
