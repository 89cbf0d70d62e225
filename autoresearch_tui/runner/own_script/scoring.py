"""The score of a run that exited with status 0, or the reason why it gets none."""

import math
import re
import shlex

from ...campaign.settings import Aggregate
from ...campaign.values import Result
from ...text import one_line
from ..monitor import RunFailed
from ..output.crashes import read_crash
from ..output.figures import read_figures
from ..output.reader import OutputReader
from ..output.scores import Score, pattern_for
from ..output.steps import Position
from ..output.units import convert

NAN_LOSS = "NaN loss"  # a kind of error, as Result.survived has them
NAN_STEPS = 5  # in a row, which end a run
PATIENT_NAN_STEPS = 50  # the same, unless the baseline is known to have had no such stretch
BARELY_BEGUN = 0.01  # of the steps that a run announced
_NO_NETWORK = re.compile(r"Connection|URLError|gaierror|unreachable")  # as when a result is sent somewhere


def read_result(
    output: OutputReader,
    baseline: Result | None,
    aggregate: Aggregate | None = None,
    *,
    timed: bool = False,
    seconds: float | None = None,
) -> Result:
    """Raises RunFailed. `seconds` is the command's time, where that is the score."""
    if seconds is not None and output.stated(output.metric) is None:
        _check_errors(output, None, baseline)
        value, unit, line, name = seconds, "s", "the command's own time", ""
    else:
        score = _find_score(output, baseline, aggregate)
        _check_errors(output, score, baseline)
        _check_finished(output, score, baseline, timed=timed or output.clocked)
        (value, unit), line, name = _in_baselines_unit(score, baseline), score.line, score.name
    metrics, units = _other_figures(output, name, baseline)
    return Result(
        score=value,
        unit=unit,
        score_line=line,
        score_name=one_line(name),
        metrics=metrics,
        units=units,
        steps=output.curve.count,
        progress=output.curve.last.progress if output.curve.last else None,
        survived=_survived(output),
    )


def check_loss(output: OutputReader, baseline: Result | None) -> None:
    """While the run is under way."""
    strict = baseline and baseline.score_line and NAN_LOSS not in baseline.survived
    if (steps := output.curve.diverged) >= (NAN_STEPS if strict else PATIENT_NAN_STEPS):
        raise RunFailed(
            "divergence", f"The loss was NaN or infinite for {steps} steps, so the run was ended."
        )


def _find_score(output: OutputReader, baseline: Result | None, aggregate: Aggregate | None) -> Score:
    """By the name that the baseline's score had. Only the baseline is asked about an ambiguous one."""
    as_before = output.score(aggregate, baseline.score_name) if baseline and baseline.score_line else None
    score = as_before or output.score(aggregate)
    if score is None:
        crash = read_crash(output.tail)
        raise RunFailed(crash.cause, crash.detail) if crash else RunFailed("no score", output.missing())
    if not math.isfinite(score.value):
        figure = score.series.figure
        said = f"The script's {output.metric} was {figure.text if figure.is_missing else score.value}."
        raise RunFailed("no score" if figure.is_missing else "divergence", said)
    if score.ambiguous and (baseline is None or (baseline.score_line and not as_before)):
        raise RunFailed("no score", score.ambiguous, question=score.question)
    return score


def _check_errors(output: OutputReader, score: Score | None, baseline: Result | None) -> None:
    """A run may print the errors that the baseline printed, and no others."""
    if output.curve.diverged:
        raise RunFailed("divergence", "The loss was NaN or infinite when training ended.")
    for kind, error in output.errors.kinds.items():
        crash = error.crash
        if baseline and baseline.score_line and kind not in baseline.survived:
            said = f"{crash.detail.rstrip('.')}. The script went on, but the baseline had no such error."
            raise RunFailed(crash.cause, said)
        follows_score = score and error.line > score.series.line and not _NO_NETWORK.search(crash.detail)
        if baseline is None and score and follows_score and error.certain and not output.has_pattern:
            question = (
                f"The error came after the last score, which may not be the final one:\n  {score.line}\n"
                "Fix it or, if it is harmless, start again with:\n"
                f"      --metric-pattern {shlex.quote(pattern_for(score.series))}"
            )
            raise RunFailed(crash.cause, crash.detail, question=question)


def _survived(output: OutputReader) -> tuple[str, ...]:
    nan_loss = [NAN_LOSS] if output.curve.most_diverged >= NAN_STEPS else []
    return (*output.errors.kinds, *nan_loss)


def _check_finished(output: OutputReader, score: Score, baseline: Result | None, *, timed: bool) -> None:
    """Refuse the score of a run that ended before its work was done. Training for less is fine."""
    series, last = score.series, output.curve.last
    if baseline and not baseline.score_line:
        return
    if not series.steps and output.curve.count > 1:
        raise RunFailed(
            "no score", f"The script printed {output.metric} only before it trained: {score.line}"
        )
    if baseline and series.place == "progress" and not _is_progress(baseline.score_line):
        raise RunFailed(
            "no score", f"The script stopped early, with no closing line like `{baseline.score_line}`."
        )
    if timed or output.said_it_stopped or last is None or last.progress is None:
        return
    # A score printed all along, and still moving one way, gave no reason to stop.
    periodic = series.place == "progress" or series.spans_training or output.curve.count == 1
    interrupted = baseline and (baseline.steps or 0) > 1 and periodic and series.is_monotonic
    usual = (baseline.progress or 0.0) if baseline else 1.0
    least = 0.5 if interrupted else BARELY_BEGUN if last.step > 1 else 0
    if last.progress < usual * least:
        raise RunFailed(
            "no score",
            f"The script stopped early, {last.progress:.1%} of the way through its steps. "
            "If that is meant, have it print `early stopping`.",
        )


def _is_progress(line: str) -> bool:
    return line.startswith("…") or Position(line, read_figures(line)).is_counted


def check_trained(output: OutputReader, result: Result, baseline: Result, share: float | None) -> None:
    """`share` is this run's budget over the baseline's, for a script that has one."""
    spent, usual = (run.training_seconds or run.seconds for run in (result, baseline))
    if result.training_seconds == 0:
        spent = 0
    idle = share is not None and (result.steps or 0) <= 1 and spent < 0.25 * share * usual
    if (baseline.steps or 0) > 1 and (idle or output.stated("num_steps") == 0):
        raise RunFailed(
            "no score", f"The script did no training, where the baseline took {baseline.steps:,} steps."
        )
    if idle and baseline.training_seconds:
        raise RunFailed(
            "no score", f"The script trained for {spent:.1f} s, and the baseline for {usual:.1f} s."
        )


def _in_baselines_unit(score: Score, baseline: Result | None) -> tuple[float, str]:
    if baseline and not baseline.score_line and baseline.score is not None:  # format 1 kept the number alone
        return score.series.figure.value, ""
    unit = baseline.unit if baseline and (baseline.score_line or baseline.unit) else score.unit
    if (value := convert(score.value, score.unit, unit)) is None:
        own, wanted = score.unit or "no unit", unit or "no unit"
        raise RunFailed("no score", f"The score came in {own} and the baseline's in {wanted}.")
    return value, unit


def _other_figures(
    output: OutputReader, name: str, baseline: Result | None
) -> tuple[dict[str, float], dict[str, str]]:
    """Their values and units. One that cannot be put in the baseline's unit is left out."""
    values, units = {}, {}
    for figure in output.figures():
        label = one_line(figure.name)
        unit = baseline.units.get(label, "") if baseline and label in baseline.metrics else figure.unit
        value = convert(figure.value, figure.unit, unit)
        if figure.name != name and value is not None and math.isfinite(value):
            values[label], units[label] = value, unit
    return values, {label: unit for label, unit in units.items() if unit}
