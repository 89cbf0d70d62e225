"""Streams of ideas: code edits and settings by turns, most of which fail. Its number seeds a stream."""

import random
from collections.abc import Iterator
from itertools import chain, zip_longest
from pathlib import Path

from autoresearch_tui.agents.recipes import Recipe, for_device, read_recipes
from autoresearch_tui.agents.tuner.constraints import validity
from autoresearch_tui.agents.tuner.space import space
from autoresearch_tui.campaign.settings import TEMPLATE_SCRIPT

TUNING = 5  # the last stream that the loop may be tuned on
STEPS = (-2, -1, 1, 2)  # a step is about a doubling of a rate


def code_edits(device_kind: str) -> list[Recipe]:
    """Those in edits/, and the library's recipes, which are most of the winners."""
    edits = [*read_recipes(Path(__file__).with_name("edits")).values(), *for_device(device_kind)]
    return sorted(edits, key=lambda edit: edit.name)


def settings(baseline: str) -> Iterator[Recipe]:
    """Each `tune:` constant at a few other values. Once one of them is kept, the others no longer apply."""
    for one in space({TEMPLATE_SCRIPT: baseline}).parameters:
        values = [value for value, _ in one.options] or [one.moved(steps) for steps in STEPS]
        for value in dict.fromkeys(values):
            if value != one.value and validity(baseline, TEMPLATE_SCRIPT).allows({one.name: value}):
                title = f"{one.name} = {one.written(value)}"
                yield Recipe(title, title, "", "", {}, constants={one.name: (one.source, one.written(value))})


def stream(number: int, baseline: str, device_kind: str) -> list[Recipe]:
    edits = code_edits(device_kind)
    edited = {edit.apply(baseline) for edit in edits}
    others = [setting for setting in settings(baseline) if setting.apply(baseline) not in edited]
    for ideas in (edits, others):
        random.Random(number).shuffle(ideas)
    return [idea for idea in chain.from_iterable(zip_longest(edits, others)) if idea]
