"""The main keys, on the last line. Textual's own Footer cannot drop keys to fit, and is slow to change."""

from ..keymap import ACTIONS, Browse, Control
from ..render.lines import Line, those_that_fit
from ..theme import clickable
from ..view_model import ViewModel
from ..widgets.pane import LineWidget

DIMMED_RANK = 10  # is added, so that a key that does not apply makes room for one that does


class Footer(LineWidget):
    def __init__(self, view: ViewModel) -> None:
        super().__init__(view, "footer")

    def draw(self, width: int, height: int) -> list[Line]:
        hints = [self._ranked_hint(action) for action in ACTIONS if self._lists(action)]
        return [[(" ", ""), *those_that_fit(hints, width - 2)]]

    def _lists(self, action: Browse | Control) -> bool:
        if isinstance(action, Control) and not self.view.attachment.controls:
            return False
        return bool(action.rank) and (not action.panes or self.view.pane in action.panes)

    def _ranked_hint(self, action: Browse | Control) -> tuple[int, Line]:
        label = action.relabel(self.view) if action.relabel else action.label
        dimmed = isinstance(action, Control) and not action.applies(self.view)
        spans = (action.shown_keys[0], "accent bold"), (f" {label}", "")
        hint = [(text, clickable("dim" if dimmed else role, action.first_key)) for text, role in spans]
        return action.rank + DIMMED_RANK * dimmed, hint
