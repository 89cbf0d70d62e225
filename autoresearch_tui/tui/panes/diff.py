"""Pane 2: what an experiment changed, with the changed part of each line picked out."""

import re
from itertools import groupby, pairwise, takewhile
from pathlib import PurePath
from typing import NamedTuple

from ...campaign.source import LEFT_OUT
from ...campaign.state import Experiment
from ...errors import UserError
from ...script.edits import Files, changed_paths, hunks
from ...script.scopes import scope_of
from ..render.blocks import LINE_LIMIT, Block, syntax_of
from ..render.lines import Line, printable
from ..view_model import ViewModel
from ..widgets.pager import Document, Pager

_HUNK = re.compile(r"@@ -(\d{1,9})(?:,\d+)? \+(\d{1,9})(?:,\d+)? @@")
_COMMENT = re.compile(r"  # |(?<=[;{,]) +// ")
_GAP = Block(lead=(("⋯", "dim"),))
_SIGNS = {"+": ("good", "added"), "-": ("bad", "removed"), " ": ("", "")}
_NO_DIFF = "Each idea's edit appears here, against the best code."


class Diff(NamedTuple):
    text: str
    blocks: list[Block]
    added: int = 0
    removed: int = 0
    absent: str = ""  # why there are no blocks
    paths: tuple[str, ...] = ()

    @property
    def counts(self) -> str:
        return f"+{self.added} −{self.removed}" if self.blocks else ""


class _DiffLine(NamedTuple):
    sign: str
    code: str
    old: int  # its number before the change or, if it is added, that of the line that follows
    new: int


_Hunk = list[_DiffLine]


def diff_of(view: ViewModel, experiment: Experiment, against: Experiment | None = None) -> Diff | None:
    """None while git is being asked."""
    source = view.source
    key = experiment.id, experiment.code, against and against.code
    found = view.fetched(
        key, lambda: parse(source.diff(experiment, against), source.files(experiment.code.commit))
    )
    return Diff("", [], absent=str(found)) if isinstance(found, UserError) else found


def diff_between(old: Files, new: Files) -> Diff:
    """For an edit that has no commit yet."""
    parts = (
        (f"diff --git a/{path} b/{path}", *hunks(old.get(path, ""), new.get(path, "")))
        for path in changed_paths(old, new)
    )
    return parse("\n".join(line for part in parts for line in part), new)


def parse(text: str | None, files: Files | None = None) -> Diff:
    """`files` are those after the change. Without them, no function is named."""
    if text is None:
        return Diff("", [], absent="Git does not have this experiment's code, so there is no diff.")
    by_path = _hunks_by_path(text)
    blocks, paths = _stressed(_blocks(by_path, files or {})), tuple(filter(None, by_path))
    blocks += [Block(line[2:], "warn") for line in text.split("\n")[-2:] if line.startswith(LEFT_OUT)]
    fills = [block.fill for block in blocks]
    return Diff(text, blocks, fills.count("added"), fills.count("removed"), "The code is the same.", paths)


def _hunks_by_path(text: str) -> dict[str, list[_Hunk]]:
    found: dict[str, list[_Hunk]] = {}
    path, old, new = "", 0, 0
    for line in text.split("\n"):
        if line.startswith("diff --git ") or (not found and line.startswith("+++ b/")):
            path = printable(line.rpartition(" b/")[2])
            found[path] = []
        elif header := _HUNK.match(line):
            old, new = int(header[1]), int(header[2])
            found.setdefault(path, []).append([])
        elif found.get(path) and (sign := line[:1]) in _SIGNS:
            found[path][-1].append(_DiffLine(sign, line[1:], old, new))
            old, new = old + (sign != "+"), new + (sign != "-")
    return found


def _blocks(by_path: dict[str, list[_Hunk]], files: Files) -> list[Block]:
    ends = (max(line.old, line.new) for part in by_path.values() for hunk in part for line in hunk[-1:])
    digits = len(str(max([10, *ends])))
    blocks: list[Block] = []
    for path, its_hunks in by_path.items():
        source = next((files[name] for name in files if f"/{path}".endswith(f"/{name}")), "").split("\n")
        if len(by_path) > 1:
            blocks.append(Block(path, "bold"))
        for index, hunk in enumerate(filter(None, its_hunks)):
            part = _hunk_blocks(hunk, path, source, digits)
            has_heading = not part[0].syntax
            blocks += [_GAP, *part] if index and not has_heading else part
    return blocks


def _hunk_blocks(hunk: _Hunk, path: str, source: list[str], digits: int) -> list[Block]:
    """A heading names the function of the first change, and another that of each change in a new one."""
    blocks: list[Block] = []
    scope: str | None = None
    for is_change, group in groupby(hunk, lambda line: line.sign != " "):
        lines = list(group)
        if is_change and (first := next((line for line in lines if line.code.strip()), None)):
            found = scope_of(path, source[: max(first.new - 1, 0)], first.code)
            if found != (scope or ""):
                heading = Block(found or "top level", "dim", (("@@ ", "accent"),), needed=0)
                blocks.insert(0 if scope is None else len(blocks), heading)
            scope = found
        blocks += (_line_block(line, syntax_of(path), digits) for line in lines)
    return blocks


def _line_block(line: _DiffLine, syntax: str, digits: int) -> Block:
    role, fill = _SIGNS[line.sign]
    number = line.old if line.sign == "-" else line.new
    lead = (f"{number:>{digits}} ", "dim" if fill else "faint"), (f"{line.sign} ", role)
    return Block(printable(line.code), "", lead, syntax, fill, needed=None if fill else 0)


def _stressed(blocks: list[Block]) -> list[Block]:
    """Where some lines were replaced by as many, mark what differs in each pair."""
    groups = [list(group) for _, group in groupby(blocks, lambda block: block.fill)]
    for before, after in pairwise(groups):
        if (before[0].fill, after[0].fill) == ("removed", "added") and len(before) == len(after):
            for index, pair in enumerate(zip(before, after, strict=True)):
                before[index], after[index] = _pair_stressed(*pair)
    return [block for group in groups for block in group]


def _shared(before: list[str], after: list[str]) -> list[str]:
    return [word for word, _ in takewhile(lambda pair: pair[0] == pair[1], zip(before, after, strict=False))]


def _pair_stressed(old: Block, new: Block) -> tuple[Block, Block]:
    if max(len(old.text), len(new.text)) > LINE_LIMIT:
        return old, new
    before, after = (re.findall(r"[\w.]+|.", block.text) for block in (old, new))
    head = _shared(before, after)
    tail = _shared(before[len(head) :][::-1], after[len(head) :][::-1])
    start, end = len("".join(head)), len("".join(tail))
    if not end and not old.text[:start].strip():
        return old, new
    return _stress(old, start, len(old.text) - end), _stress(new, start, len(new.text) - end)


def _stress(block: Block, start: int, end: int) -> Block:
    comment = _COMMENT.search(block.text, end)
    return block._replace(stress=(start, end), needed=comment.start() if comment else None)


def tightened(blocks: list[Block], height: int) -> list[Block]:
    """With fewer unchanged lines, where that brings more of the change into a pane of this height."""
    if len(blocks) <= height:
        return blocks
    near = _around_changes(blocks, 1)
    if len(near) <= height or height >= 16:
        return near
    parts = groupby(_around_changes(blocks, 0), lambda block: bool(block.syntax))
    return [block for is_code, part in parts for block in (_dedented([*part]) if is_code else part)]


def _around_changes(blocks: list[Block], context: int) -> list[Block]:
    """The headings, the changed lines and so many beside each, with a mark where lines are left out."""
    changed = [index for index, block in enumerate(blocks) if block.fill]
    near = {index + step for index in changed for step in range(-context, context + 1)}
    shown = [(index, block) for index, block in enumerate(blocks) if not block.syntax or index in near]
    kept = [block for _, block in shown[:1]]
    for (before, last), (index, block) in pairwise(shown):
        kept += [_GAP, block] if last.syntax and block.syntax and index > before + 1 else [block]
    return kept


def _dedented(blocks: list[Block]) -> list[Block]:
    cut = min((len(one.text) - len(one.text.lstrip()) for one in blocks if one.text.strip()), default=0)
    return [
        one._replace(
            text=one.text[cut:],
            stress=(max(one.stress[0] - cut, 0), max(one.stress[1] - cut, 0)),
            needed=one.needed and one.needed - cut,
        )
        for one in blocks
    ]


class DiffPane(Pager):
    copied = "diff"

    def __init__(self, view: ViewModel) -> None:
        super().__init__(view, "diff")
        self._about = ""
        self._diff = Diff("", [])
        self._blocks: list[Block] = []

    def body(self, width: int, height: int) -> list[Line]:
        shown = self.view.shown
        # Until git answers, the last diff stays under its own title, so that browsing does not flicker.
        if diff := self._diff_of(shown):
            if (diff.text, height) != (self._diff.text, self._height):
                self._blocks = tightened(diff.blocks, height)
            self._diff, self._about = diff, self._wording(shown, brief=width < 56)
        paths = self._diff.paths or self.view.state.settings.patterns
        name = f"Diff of {len(paths)} files" if paths[1:] else PurePath(paths[0]).name or "files"
        self.heading = self.titled("2", name, self._about, self._diff.counts)
        return self.visible_rows(
            Document(self._diff.text, self._blocks, empty=self._diff.absent), width, height
        )

    def _diff_of(self, shown: Experiment | None) -> Diff | None:
        if not shown:
            return Diff("", [], absent=_NO_DIFF)
        diff = diff_of(self.view, shown)
        if diff and not diff.blocks and shown.kind == "baseline":
            return diff._replace(absent=f"The baseline is the script as it stands. {_NO_DIFF}")
        return diff

    def _wording(self, shown: Experiment | None, *, brief: bool) -> str:
        if not shown:
            return ""
        base = shown.code.base
        if base is None:
            return f"#{shown.id} baseline" if shown.kind == "baseline" else f"#{shown.id}"
        best = "best " if base == self.view.state.best_id and not brief else ""
        return f"#{shown.id} {'vs' if brief else 'against'} {best}#{base}"

    def copy(self) -> tuple[str, str]:
        return self.copied, self._diff.text
