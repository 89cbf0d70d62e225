"""The four panes and the page that can take their place, and moving about in them."""

from textual.widget import Widget

from ..errors import UserError
from ..summaries.summary import baseline
from .effects import TextPrompt
from .pages.base import Page, PageView
from .pages.campaign import campaign_page
from .pages.campaigns import campaigns_page
from .pages.experiment import comparison_page, details_page
from .pages.results import results_page
from .pages.settings import settings_page
from .panes.agent import AgentPane
from .panes.diff import DiffPane
from .panes.history import HistoryPane
from .panes.training import TrainingPane
from .preferences import remember
from .theme import DARK, LIGHT, PLAIN
from .view_model import ViewModel
from .widgets.pane import Pane

PANES = ("agent", "diff", "training", "history")
NARROW = 100  # columns; below this the history takes room from the curve, and the log takes the screen


class Navigation(Widget):
    def __init__(self, view: ViewModel) -> None:
        self.view = view
        self.history = HistoryPane(view)
        self.training, self.page_view = TrainingPane(view), PageView(view)
        self.main_panes: list[Pane] = [AgentPane(view), DiffPane(view), self.training, self.history]
        self._zoomed = False
        self._under_page = view.pane, view.selected
        super().__init__(*self.main_panes, self.page_view, id="panes")

    @property
    def active(self) -> Pane:
        return next(pane for pane in (*self.main_panes, self.page_view) if pane.is_active())

    def arranged(self) -> list[Pane]:
        """Show the panes that should be seen, and return them."""
        is_narrow = self.app.size.width < NARROW
        reads_log = self.training.is_active() and self.training.shows_log
        alone = self._zoomed or self.page_view.is_active() or (is_narrow and reads_log)
        seen = [self.active] if alone else self.main_panes
        for pane in (*self.main_panes, self.page_view):
            if pane.display != (pane in seen):
                pane.display = pane in seen
        for name, applies in (("one", alone), ("narrow", is_narrow and not alone)):
            if self.has_class(name) != applies:
                self.toggle_class(name)
        return seen

    def go_to(self, name: str) -> None:
        self.view.pane, self.page_view.open_page = name, None

    def cycle(self, step: int) -> None:
        index = self.main_panes.index(self.active) + step if self.active in self.main_panes else 0
        self.go_to(self.main_panes[index % len(self.main_panes)].id or "")

    def toggle_zoom(self) -> None:
        self._zoomed = not self._zoomed and not self.page_view.is_active()

    def turn_page(self, direction: int) -> None:
        self.active.move(direction * self.active.page_size)

    def back(self) -> None:
        if self.page_view.is_active():
            self.page_view.search_text = ""
            pane, self.view.selected = self._under_page
            self.go_to(pane)
        elif self._zoomed:
            self._zoomed = False
        elif self.has_class("one"):  # the log, on a narrow screen
            self.toggle_log()
        else:
            self.go_live()

    def start(self) -> None:
        """On the history, which gets the whole screen where another tool's table is all there is."""
        self.go_live()
        self.go_to("history")
        state, source = self.view.state, self.view.source
        self._zoomed = False
        if state.imported and not state.pending and state.best and len(state.experiments) > 1:
            self._zoomed = source.files(state.best.code.commit) is None
            if not self._zoomed and source.files((last := state.experiments[-1]).code.commit) is None:
                self.view.without_code = last.id

    def go_live(self) -> None:
        view = self.view
        view.selected = view.chosen_run = view.to_compare = None
        view.since_last_visit, view.edited_on_disk = "", []
        for pane in self.main_panes:
            pane.reset()

    def search(self) -> TextPrompt:
        pane = self.active
        title = (
            "Filter by idea, reason, status, #id or hash." if pane is self.history else "Search this pane."
        )
        return TextPrompt(title, pane.search, as_you_type=True, text=pane.search_text)

    def copy(self) -> None:
        name, text = self.active.copy()
        if not text.strip():
            raise UserError(f"There is no {name} to copy.")
        self.app.copy_to_clipboard(text)
        self.view.tell(f"Copied the {name}.", "good")

    def toggle_log(self) -> None:
        self.training.shows_log = not self.training.shows_log or self.page_view.is_active()
        if self.training.shows_log:
            self.go_to("training")

    def toggle_axis(self) -> None:
        self.training.axis = "tokens" if self.training.axis == "seconds" else "seconds"
        self.training.shows_log = False

    def step_run(self, direction: int) -> None:
        shown = self.view.require_shown()
        run = self.view.run_of(shown)
        if run not in shown.runs or len(shown.runs) < 2:
            raise UserError(f"#{shown.id} has no other run.")
        self.view.chosen_run = (
            shown.id,
            shown.runs[(shown.runs.index(run) + direction) % len(shown.runs)].number,
        )

    def toggle_theme(self) -> None:
        if self.view.theme == PLAIN:
            raise UserError("With NO_COLOR, or only 16 colours, the screen keeps the terminal's own theme.")
        self.app.theme = self.view.theme = LIGHT if self.view.theme == DARK else DARK
        remember("theme", self.view.theme)

    def details(self) -> None:
        if self.page_view.is_active():
            self.back()
        else:
            number = self.view.require_shown().id
            self._open(details_page(self.view, number))
            self.view.selected = number  # so that keys act on the experiment on the page

    def compare(self) -> None:
        view, shown = self.view, self.view.require_shown()
        if view.to_compare is None or view.to_compare >= len(view.state.experiments):
            view.to_compare = view.selected = shown.id
            self.go_to("history")
            return
        first = view.state.experiments[view.to_compare]
        other = view.state.best if first is shown else first
        if not other or other is shown:
            raise UserError(f"Select another experiment to compare #{shown.id} with, then press c.")
        view.to_compare = None
        old, new = sorted((other, shown), key=lambda experiment: experiment.id)
        self._open(comparison_page(view, f"#{old.id} against #{new.id}", old, new, self.training.axis))

    def whole_diff(self) -> None:
        state = self.view.state
        first, best = baseline(state), state.best
        if not first or not best or first is best:
            raise UserError("Nothing has been kept since the baseline.")
        title = f"From the baseline to the best, #{best.id}"
        self._open(comparison_page(self.view, title, first, best, self.training.axis))

    def campaign(self) -> None:
        self._open(campaign_page(self.view))

    def campaigns(self) -> None:
        self._open(campaigns_page(self.view, lambda: self.page_view.inside.height))

    def results(self) -> None:
        self._open(results_page(self.view))

    def settings(self) -> None:
        self._open(settings_page(self.view))

    def toggle_page(self, page: Page) -> None:
        if self.page_view.open_page is page:
            self.back()
        else:
            self._open(page)

    def _open(self, page: Page) -> None:
        if not self.page_view.is_active():
            self._under_page = self.view.pane, self.view.selected
        self.view.pane, self.page_view.open_page = "page", page
