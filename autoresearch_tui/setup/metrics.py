"""Which of the figures that a command printed is likeliest to be its metric."""

from dataclasses import dataclass

from ..campaign.goal import goal_named, parts, word_set
from ..runner.output.scores import Score
from .preview import WALL_SECONDS, Preview

_KNOWN, _POSSIBLE, _UNLIKELY = range(3)
_VALIDATION = word_set("val valid validation dev cv eval")
_COSTS = word_set(
    "time sec secs seconds minutes ms us ns latency elapsed duration runtime throughput tok size bytes kb mb "
    "gb memory vram"
)


@dataclass(frozen=True)
class Metric:
    name: str
    value: str
    line: str  # that it is read from, or how else it is found
    options: dict[str, str]  # that choose it


def suggest_metrics(preview: Preview, orders: str = "") -> list[Metric]:
    """The likeliest first. The command's time comes before whole numbers whose names say nothing.

    The figure that the standing orders quote first leads.
    """
    scores = sorted(preview.figures(), key=_rank)
    if quoted := [score for score in scores if f"`{score.name}`" in orders]:
        first = min(quoted, key=lambda score: orders.index(f"`{score.name}`"))
        scores.sort(key=lambda score: score is not first)
    unlikely = [score for score in scores if _rank(score)[0] == _UNLIKELY]
    seconds = f"{preview.seconds:.2f} s" if preview.result else ""
    time = Metric(WALL_SECONDS, seconds, "how long the whole command takes", {"metric": WALL_SECONDS})
    likely = [metric for score in scores if score not in unlikely for metric in _readings(score)]
    return [*likely, time, *(metric for score in unlikely for metric in _readings(score))]


def _rank(score: Score) -> tuple[int, bool, bool, bool, bool]:
    """Among equals the reader's order stands, which has results before progress."""
    words = {*parts(score.name)}
    is_known = goal_named(score.name) or words & {"score", "metric", "fitness"} or not score.name
    is_setting = score.value.is_integer() or "lr" in words
    kind = _KNOWN if is_known else _UNLIKELY if is_setting else _POSSIBLE
    return (
        kind,
        bool(words & _COSTS),
        bool(words & {"train", "training"}),
        not words & _VALIDATION,
        score.series.place == "progress",
    )


def _readings(score: Score) -> list[Metric]:
    """An ambiguous score has one for each way to read it."""
    name = score.name or "score"
    ways = [(choice.value, choice.line, choice.options) for choice in score.choices]
    return [
        Metric(
            options.get("metric", name),
            f"{value:,.7g} {score.unit}".strip(),
            line.strip(),
            {"metric": name} | options,
        )
        for value, line, options in ways or [(score.value, score.line, {})]
    ]
