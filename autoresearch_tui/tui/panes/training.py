"""Pane 3: a run's loss over the best's, with its throughput, MFU, memory and GPU use; or its raw log."""

from collections.abc import Callable, Hashable, Sequence
from pathlib import Path

from ...campaign.state import Experiment, Run
from ...campaign.streams import Step
from ...campaign.values import Result
from ...text import compact, figure, one_line
from ..render.blocks import Block, rows_of
from ..render.charts import Axis, Curve, gap, legend, loss_chart, throughput_chart, usable_axis
from ..render.labels import numbered_run
from ..render.lines import Line, Span, fit, placeholder, spread, those_that_fit, width_of, wrapped
from ..render.log import LogBlocks, log_signature
from ..render.plot import is_drawable, sparkline
from ..view_model import ViewModel
from ..widgets.pager import Document, Pager

_OTHER_RUNS = ("other", "extra", "warn", "good", "bad")
BRIEF_WIDTH = 30  # below this, names are cut to their ids

# A field of Step, its unit, its wording and the top of its scale, if it has one.
_GAUGES: tuple[tuple[str, str, Callable[[float], str], float], ...] = (
    ("tokens_per_second", "tok/s", compact, 0),
    ("mfu", "MFU", "{:.0f}%".format, 100),
    ("memory_gb", "GB", "{:.3g}".format, 0),
    ("gpu_use", "GPU", "{:.0f}%".format, 100),
)
_AXIS_NAMES = {"seconds": "by time", "tokens": "by tokens", "step": "by step"}


def run_role(number: int) -> str:
    """The colour of an experiment that another worker runs."""
    return _OTHER_RUNS[number % len(_OTHER_RUNS)]


class TrainingPane(Pager):
    copied = "log"

    def __init__(self, view: ViewModel) -> None:
        super().__init__(view, "training")
        self.axis: Axis = "seconds"
        self.shows_log = False
        self._log, self._log_end = LogBlocks(), LogBlocks(window=20_000)
        self._has_curve = False

    def signature(self) -> Hashable:
        if self.shows_log:
            return self.view.stamp, log_signature(self._log_path())
        shown = self.view.shown
        growing = [shown, *self._others(shown)] if shown else []
        output = None if self._has_curve else log_signature(self._log_path())
        return (
            self.view.stamp,
            output,
            *(len(self.view.steps(experiment, self.view.run_of(experiment))) for experiment in growing),
        )

    def search(self, text: str) -> None:
        if text:
            self._open_log()
        super().search(text)

    def copy(self) -> tuple[str, str]:
        self._open_log()
        return super().copy()

    def _open_log(self) -> None:
        if not self.shows_log:
            self.shows_log = True
            self.body(*self.inside)

    def _log_path(self) -> Path | None:
        shown = self.view.shown
        run = self.view.run_of(shown) if shown else None
        return self.view.source.log(shown, run) if shown and run else None

    def body(self, width: int, height: int) -> list[Line]:
        shown = self.view.shown
        run = self.view.run_of(shown) if shown else None
        about = f"#{shown.id} {numbered_run(self.view.state, shown, run)}" if shown and run else ""
        about = about.replace(" full run", "") if width < BRIEF_WIDTH else about
        self.heading = self.titled("3", "Log" if self.shows_log else "Training", about)
        if width_of(self.heading) >= width and not self.shows_log:
            self.heading = self.titled("3", "Run", about)
        if self.shows_log:
            path = self._log_path()
            empty = "This run has no output. Press l for its curves."
            return self.visible_rows(
                Document(path, self._log.of(path), follows=True, empty=empty), width, height
            )
        charts = self._charts(shown, run, width, height) if shown and run else []
        self._has_curve = bool(charts)
        rows = charts or (self._output(run, width, height) if run else [])
        return rows or placeholder(self._why_empty(shown, run), width, height)

    def _output(self, run: Run, width: int, height: int) -> list[Line]:
        """In place of a curve: why there is none, and the end of what the run printed."""
        result = run.result
        excerpt = [Block(line) for line in result.excerpt.splitlines()] if result else []
        if not (blocks := (excerpt or self._log_end.of(self._log_path()))[-height:]):
            return []
        head = wrapped([_why_no_curve(result)], width)
        rows = [row for block in blocks for row in rows_of(block, width)]
        self.footnote = [("l for the log", "dim")] if self._log_path() else []
        return [*head, *rows[-max(height - len(head), 1) :]]

    def _charts(self, shown: Experiment, run: Run, width: int, height: int) -> list[Line]:
        name = f"#{shown.id}" if run.variant is None else "this run"
        this = Curve(name, self.view.steps(shown, run), "accent")
        reference = self._reference(shown, run)
        curves = [this, *self._other_curves(shown), *reference]
        axis = usable_axis(self.axis, curves)
        right = (run.budget or 0.0) if axis == "seconds" else 0.0
        gauges = _gauges(this.steps, width, roomy=height >= 20)
        rates = throughput_chart([this, *reference], axis, right, width, height // 5) if height >= 24 else []
        rates = [[("tokens a second", "dim")], *rates] if rates else []
        loss = loss_chart(curves, axis, right, width, height - 1 - len(gauges) - len(rates))
        if loss and not this.steps and reference and not run.result and self.view.state.settings.own_script:
            # A quick script prints its whole curve at its end, so the pane would be empty most of the time.
            self.footnote = [(f"no loss from #{shown.id} yet", "dim")]
            return [legend(reference), *loss]
        if not loss or not this.steps:
            return []
        self.footnote = [(f"step {this.steps[-1].step:,} · {_AXIS_NAMES[axis]}", "dim")]
        latest = _latest(this.steps, gap(this.steps, reference[0].steps, axis) if reference else None)
        keys = [(-1 if curve.dotted else index, legend([curve])) for index, curve in enumerate(curves)]
        room = width - width_of(latest) - 1
        top = spread(those_that_fit(keys, room), latest, width)
        if reference and width < BRIEF_WIDTH:  # before the loss, the other run's name would seem to label it
            top = spread(latest, legend([reference[0]._replace(name=reference[0].name.split()[-1])]), width)
        return [top, *loss, *rates, *gauges]

    def _others(self, shown: Experiment) -> list[Experiment]:
        state = self.view.state
        numbers = [number for number in state.in_flight if number != shown.id] if shown.running else []
        return [state.experiments[number] for number in numbers[:7]]

    def _other_curves(self, shown: Experiment) -> list[Curve]:
        return [
            Curve(
                f"#{experiment.id}",
                self.view.steps(experiment, self.view.state.in_flight[experiment.id]),
                run_role(experiment.id),
            )
            for experiment in self._others(shown)
        ]

    def _reference(self, shown: Experiment, run: Run) -> list[Curve]:
        """The run that this one has to beat, of the same length if there is one."""
        state = self.view.state
        is_study = run.variant is not None
        base = None if is_study else shown if shown.kind == "baseline" else state.base_of(shown)
        if not (base := base or state.best):
            return []
        if not (scored := [other for other in base.runs if other.score is not None and other is not run]):
            return []
        chosen = min(scored, key=lambda other: (other.budget != run.budget, other.kind == "trial"))
        if base is shown and not is_study:
            name = f"run {chosen.number}"
        else:
            name = f"{'best' if base is state.best else 'base'} #{base.id}"
        steps = self.view.steps(base, chosen)
        return [Curve(name, steps, "dim", dotted=True)] if steps else []

    def _why_empty(self, shown: Experiment | None, run: Run | None) -> str:
        if preparing := self.view.activity("preparing"):
            return f"{one_line(preparing.detail) or 'Preparing the data'}. The loss curve starts here next."
        if not shown:
            return "The loss curve appears here once the baseline starts to train."
        if not run:
            if shown.question:
                return f"#{shown.id} has not run. It will once you approve it."
            return f"#{shown.id} waits for its turn." if shown.status == "pending" else "It has no run."
        if (doing := self.view.activity_of(shown)) and doing.phase == "checking":
            return f"#{shown.id} is being checked with `{one_line(self.view.state.settings.check or '')}`."
        if not run.result:
            return "The loss curve starts with the first training step. Press l for the raw log."
        if self.view.state.imported and not self._log_path():
            return f"No curve: there is no log of #{shown.id}, only its result."
        cause = f" ({one_line(run.result.detail or run.result.cause)})" if run.result.cause else ""
        return f"This run recorded no loss{cause}." + " Press l for the raw log." * bool(self._log_path())


def _why_no_curve(result: Result | None) -> Span:
    if result and result.cause:
        return f"No curve: {result.cause}.", "bad"
    return "No curve: it printed no series of losses." if result else "No loss printed yet.", "dim italic"


def _latest(steps: Sequence[Step], above: float | None) -> Line:
    loss = steps[-1].loss
    line = [("loss ", "dim"), (figure(loss, 3), "bold") if loss is not None else ("not finite", "bad bold")]
    if above is not None:
        line.append((f" {figure(round(above, 3) + 0.0, 3, signed=True)}", "good" if above < 0 else "dim"))
    return line


def _gauges(steps: Sequence[Step], width: int, *, roomy: bool) -> list[Line]:
    """The latest figures, each with its recent past where there is room."""
    known = [gauge for gauge in _GAUGES if steps and is_drawable(getattr(steps[-1], gauge[0]))]
    if not known:
        return []
    figures: list[Line] = [
        [(word(getattr(steps[-1], field)), "bold"), (f" {unit}", "dim")] for field, unit, word, _ in known
    ]
    if roomy:
        half = width // 2
        cells = [
            fit([*fit(label, 12), _spark(steps, field, top, half - 14)], half)
            for label, (field, _, _, top) in zip(figures, known, strict=True)
        ]
        return [[span for cell in cells[at : at + 2] for span in cell] for at in range(0, len(cells), 2)]
    spare = width - sum(width_of(part) + 2 for part in figures) + 1
    if spare >= 4:
        figures[0] += [(" ", ""), _spark(steps, known[0][0], known[0][3], min(spare, 24))]
    return [those_that_fit(list(enumerate(figures)), width)]


def _spark(steps: Sequence[Step], field: str, top: float, width: int) -> tuple[str, str]:
    values = [getattr(step, field) for step in steps[-max(width, 1) :]]
    return sparkline([value for value in values if is_drawable(value)], top), "spark"
