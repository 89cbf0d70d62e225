"""The variants of an ablation: the best without each keep, and without keeps that can only go together."""

import threading
from collections import defaultdict
from collections.abc import Iterator
from functools import cache

from ...campaign.events import VariantMade
from ...campaign.repository import editable
from ...campaign.state import Experiment, Study, Variant
from ...campaign.storage.reader import CampaignReader
from ...campaign.values import Code
from ...errors import Cancelled
from ...script import edits
from ...script.constants import changed_constants, counterpart, read_constants, rewrite
from ...script.edits import Files
from ...summaries.study_summary import names
from ...text import one_line
from ..storage import commits

NO_CODE = Code(commit="")

_Setting = tuple[str, str]  # a file, and the name of a constant in it


class AblationPlan:
    """It takes what it needs from the state at once, so that its methods can be called in another thread."""

    def __init__(self, campaign: CampaignReader, study: Study) -> None:
        state = campaign.state
        self._campaign, self._best = campaign, state.experiments[study.best]
        self._bests = [state.experiments[number] for number in state.best_history]
        self._keeps = state.standing_keeps()
        self._files = cache(campaign.files_at)
        self._dependents: set[int] = set()  # keeps that are measured along with one that they build on

    def variants(self, cancel: threading.Event) -> list[VariantMade]:
        chains, made = self._chains(), list[VariantMade]()
        for keep in self._keeps:
            if cancel.is_set():
                raise Cancelled
            made += self._variants_of(keep, chains)
            for setting, keeps in chains.items():
                if keeps[0] is keep:
                    made += self._before_chain(setting, keeps)
        return made

    def with_one_more_out(self, variant: Variant, keep: Experiment) -> VariantMade:
        keeps = *variant.without, keep.id
        if (rest := without_edit(self._files(variant.code.commit), *self._edit(keep))) is None:
            return VariantMade(keep.id, NO_CODE, keeps, "they changed the same code")
        return self._made(keep, rest, keeps)

    def _edit(self, experiment: Experiment) -> tuple[Files, Files]:
        return self._files(experiment.code.parent), self._files(experiment.code.commit)

    def _chains(self) -> dict[_Setting, list[Experiment]]:
        """The constants that several keeps have set, each with those keeps, oldest first."""
        setters = defaultdict(list)
        for keep in self._keeps:
            before, after = self._edit(keep)
            for path in edits.changed_paths(before, after):
                for name in changed_constants(before.get(path, ""), after.get(path, ""), path):
                    setters[path, name].append(keep)
        return {setting: keeps for setting, keeps in setters.items() if len(keeps) > 1}

    def _before_chain(self, setting: _Setting, keeps: list[Experiment]) -> Iterator[VariantMade]:
        """The best with the constant as it was before these keeps, unless it is so again, or is gone."""
        (path, name), best = setting, self._files(self._best.code.commit)
        first = self._files(keeps[0].code.parent)[path]
        if values := changed_constants(first, best.get(path, ""), path).get(name):
            files = best | {path: rewrite(best[path], {name: values[0]}, path)}
            where = f"{path}: " if len(best) > 1 else ""
            description = one_line(f"{where}{name} {values[0]} → {values[1]}")
            yield self._made(keeps[0], files, tuple(keep.id for keep in keeps), description)

    def _variants_of(self, keep: Experiment, chains: dict[_Setting, list[Experiment]]) -> list[VariantMade]:
        """The keep's own and, where later keeps build on it, one without them all."""
        rest = without_edit(self._files(self._best.code.commit), *self._edit(keep))
        if rest is not None and not self._is_best(rest):
            return [self._made(keep, rest, (keep.id,))]
        if rest is not None:
            last = sorted({keeps[-1].id for keeps in chains.values() if keep in keeps[:-1]})
            why = f"{names(last)} set the same again" if last else "a later change has undone it"
            return [VariantMade(keep.id, NO_CODE, (keep.id,), why, superseded=True)]
        stuck = VariantMade(keep.id, NO_CODE, (keep.id,), "a later keep changed or uses its code")
        rest, dependents = (None, ()) if keep.id in self._dependents else self._as_if_never_kept(keep)
        if rest is None or self._is_best(rest):
            return [stuck]
        if not dependents:
            return [self._made(keep, rest, (keep.id,))]
        self._dependents.update(dependents)
        return [stuck, self._made(keep, rest, (keep.id, *dependents), f"#{keep.id} and what builds on it")]

    def _as_if_never_kept(self, keep: Experiment) -> tuple[Files | None, tuple[int, ...]]:
        """The later changes made again on the code before this keep, and the keeps that do not fit there."""
        files, dependents = self._files(keep.code.parent), []
        for later in self._bests[self._bests.index(keep) + 1 :]:
            if later.kind in ("revert", "undo") and keep.id in later.targets:
                continue  # the keep stands, so these cancel out, and the undo would bring it back
            if made := _with_edit(files, *self._edit(later)):
                files = made
            elif later in self._keeps:
                dependents.append(later.id)
            else:
                return None, ()
        return files, tuple(dependents)

    def _is_best(self, files: Files) -> bool:
        return editable.is_same_code(
            self._campaign.state.settings, files, self._files(self._best.code.commit)
        )

    def _made(self, keep: Experiment, files: Files, keeps: tuple[int, ...], group: str = "") -> VariantMade:
        message = f"#{self._best.id} without {group or names(keeps)}, for an ablation"
        code = commits.commit(self._campaign, files, message, self._best)
        return VariantMade(keep.id, code, keeps, group=group)


def without_edit(files: Files, before: Files, after: Files) -> Files | None:
    """The files less what is left in them of an edit; None on a conflict.

    A constant that was set again since stays as it is. One that the edit added goes, whatever its value.
    """
    for path in edits.changed_paths(before, after):
        old, new, now = (read_constants(each.get(path, ""), path) for each in (before, after, files))
        set_again = {
            name: constant.source
            for name, constant in new.items()
            if counterpart(constant, old) and getattr(now.get(name), "source", None) != constant.source
        }
        if set_again:
            before = before | {path: rewrite(before[path], set_again, path)}
    return _with_edit(files, after, before)


def _with_edit(files: Files, before: Files, after: Files) -> Files | None:
    """Unlike a merge into the best, it lets edits touch: a run will show whether the result works."""
    result = edits.merge_files(before, files, after, give_way=True, lenient=True)
    return result.files if result.is_valid and not result.conflicts else None
