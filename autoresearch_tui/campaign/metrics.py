"""A run's figures beside its score, and the limits that they are held to."""

from collections.abc import Iterable

from ..errors import UserError
from ..text import listed, one_line
from .settings import Limit
from .state import Experiment, State
from .values import Result

_SAME_IN_A_TRIAL = ("parameters", "memory_gb")  # of the included trainer


def reported(state: State, experiment: Experiment) -> dict[str, float]:
    """The metrics of its first full run that are worth showing unasked: those printed, and those limited."""
    result = experiment.full_result() or Result()
    if not state.settings.own_script and not state.imported:
        return metrics_of(result)
    unprinted = (name for name in limited_names(state) if _plain(name) not in map(_plain, result.metrics))
    return result.metrics | {name: value for name in unprinted if (value := value_of(result, name))}


def metrics_of(result: Result | None) -> dict[str, float]:
    """What a run printed, and what is known of every run."""
    if result is None:
        return {}
    known = {
        "steps": result.steps,
        "wall_seconds": result.seconds,
        "memory_gb": result.memory_gb,
        "parameters": result.parameters,
        "tokens": result.tokens,
    }
    return result.metrics | {
        name: value for name, value in known.items() if value and name not in result.metrics
    }


def value_of(result: Result | None, name: str) -> float | None:
    metrics = metrics_of(result)
    alike = (value for other, value in metrics.items() if _plain(other) == _plain(name))
    return metrics.get(name, next(alike, None))


def _plain(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))


def number(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.5g}"


def described(result: Result | None, names: Iterable[str]) -> str:
    """`latency 4.2 ms, size_kb 48`."""
    units = result.units if result else {}
    found = ((name, value) for name in names if (value := value_of(result, name)) is not None)
    return ", ".join(
        f"{one_line(name, 60)} {number(value)} {units.get(name, '')}".rstrip() for name, value in found
    )


def names_in(state: State, latest: int | None = None) -> list[str]:
    """The metrics that can be a column, those of the latest experiments first."""
    results = (experiment.full_result() for experiment in state.experiments[::-1][:latest])
    return list(dict.fromkeys(name for result in results for name in metrics_of(result)))


def limited_names(state: State) -> list[str]:
    names = (limit.name for limit in state.settings.limits)
    return [name for name in dict.fromkeys(names) if _plain(name) != _plain(state.settings.metric)]


def _limited(state: State, result: Result, limit: Limit) -> float | None:
    is_score = _plain(limit.name) == _plain(state.settings.metric)
    return result.score if is_score else value_of(result, limit.name)


def broken_limit(state: State, experiment: Experiment) -> str:
    """How it broke a limit; empty if it did not.

    An idea must meet a limit in every run. A best needs only one, so that noise does not unseat it later.
    """
    for limit in state.settings.limits:
        in_trials = not state.settings.own_script and limit.name in _SAME_IN_A_TRIAL
        runs = experiment.finished() if in_trials else state.on_present_files(experiment)
        results = [run.result for run in runs if run.result and run.score is not None]
        undisturbed = [result for result in results if not result.spoiled]
        breaches = [_breach(state, result, limit) for result in undisturbed or results]
        if any(breaches) and (all(breaches) or not experiment.promoted):
            return next(filter(None, breaches))
    return ""


def _breach(state: State, result: Result, limit: Limit) -> str:
    if (value := _limited(state, result, limit)) is None:
        return f"printed no {limit.name}, which the limit {limit} needs"
    return "" if limit.allows(value) else f"broke the limit {limit}, with {value:.8g}"


def require_measurable(state: State, limits: Iterable[Limit], experiment: Experiment | None) -> None:
    """Raise UserError for a limit on a metric that this experiment's run did not give."""
    if not (experiment and (result := experiment.full_result())):
        return
    for limit in limits:
        if _limited(state, result, limit) is None:
            who = f"#{experiment.id}" if experiment.kind != "baseline" else "the baseline"
            raise UserError(
                f"--limit '{limit}' cannot be applied: {who} printed no {limit.name}. "
                f"Its metrics are {listed(list(metrics_of(result)), 12)}."
            )


def failed_check(experiment: Experiment) -> Result | None:
    last = next((run.result for run in reversed(experiment.finished())), None)
    return last if last and last.cause == "failed check" else None


def broke_a_rule(state: State, experiment: Experiment) -> bool:
    """Whether it was reverted for the check or a limit, so that its score says nothing in its favour."""
    reverted = experiment.status == "reverted" and experiment.by == "judge"
    return reverted and bool(failed_check(experiment) or broken_limit(state, experiment))


def warnings(state: State) -> list[str]:
    """What the user should look at before trusting the best."""
    keeps = (state.experiments[number] for number in reversed(state.best_history))
    found = [
        f"#{keep.id} may be too good to be true: {keep.flag}. Read `autoresearch show {keep.id} --diff`, "
        f"then `approve {keep.id}` or `revert {keep.id} --rewind`."
        for keep in keeps
        if keep.flag
    ]
    if state.best and (broken := broken_limit(state, state.best)):
        who = f"The best, #{state.best_id}," if state.best_id else "The baseline"
        found.append(f"{who} {broken}. The first edit within all limits is kept, whatever its score.")
    return found
