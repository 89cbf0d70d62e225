"""Known improvements of our trainer, each a TOML file beside this one. docs/recipes.md has their form."""

from functools import cache
from pathlib import Path

import msgspec
from msgspec import Struct

from ...campaign.state import Experiment, State
from ...script.constants import read_constants, rewrite
from ...script.edits import Files, script_of, with_script
from ...script.literals import literal
from ..base import Proposal


class Edit(Struct, frozen=True, forbid_unknown_fields=True):
    """`code` goes before, after or in place of some text that the script has exactly once."""

    code: str
    before: str = ""
    after: str = ""
    replace: str = ""

    def apply(self, script: str) -> str | None:
        old = self.before or self.after or self.replace
        if script.count(old) != 1 or (not self.replace and self.code in script):
            return None
        return script.replace(old, self.after + self.code + self.before)


class Recipe(Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    description: str
    hypothesis: str
    source: str
    expected_gain: dict[str, float]  # by kind of device; it is not tried on the others
    edits: tuple[Edit, ...] = ()
    constants: dict[str, tuple[str, str]] = {}  # each changes only if it still has the first value

    def apply(self, script: str) -> str | None:
        """None where the script has it already, or no longer has the code that it edits."""
        edited = script
        for edit in self.edits:
            if (result := edit.apply(edited)) is None:
                return None
            edited = result
        present = read_constants(edited)
        values = {
            name: new
            for name, (old, new) in self.constants.items()
            if name in present and literal(old) == present[name].value != literal(new)
        }
        edited = rewrite(edited, values)
        return None if edited == script else edited

    def apply_to(self, files: Files) -> Files | None:
        return with_script(files, script) if (script := self.apply(script_of(files))) else None

    def latest_try(self, state: State) -> Experiment | None:
        """A remark follows the description of an idea that was cut down to fit in memory."""
        tries = (one for one in reversed(state.experiments) if one.description.startswith(self.description))
        return next(tries, None)


def read_recipes(folder: Path) -> dict[str, Recipe]:
    tables = {file.stem: msgspec.toml.decode(file.read_bytes()) for file in sorted(folder.glob("*.toml"))}
    return {name: msgspec.convert(table | {"name": name}, Recipe) for name, table in tables.items()}


@cache
def for_device(kind: str) -> list[Recipe]:
    """The largest expected gain first."""
    suited = [each for each in read_recipes(Path(__file__).parent).values() if kind in each.expected_gain]
    return sorted(suited, key=lambda recipe: -recipe.expected_gain[kind])


def library(state: State) -> list[Recipe]:
    if state.conditions is None or state.settings.own_script:
        return []
    return for_device(state.conditions.device_kind)


def next_proposal(state: State, files: Files) -> Proposal | None:
    """The first recipe that this campaign has not tried, and that still applies."""
    for recipe in library(state):
        if not recipe.latest_try(state) and (edited := recipe.apply_to(files)):
            return Proposal(edited, recipe.description, f"{recipe.hypothesis} Source: {recipe.source}")
    return None
