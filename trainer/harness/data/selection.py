"""Which files of a Hugging Face dataset to train on, by the `configs` of its card."""

import posixpath
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.channel import HarnessError
from harness.data.readers import CSV, JSON, METADATA_FILE, suffix

HELD_OUT = re.compile(r"(^|[/_.-])(test|val|valid|validation|dev)($|[/_.-])")
FORMATS = ({".parquet"}, {".jsonl", ".ndjson"}, {".txt"}, JSON, CSV)  # the best first
MOST_NAMES = 12  # in a message


@dataclass(frozen=True)
class Selection:
    title: str
    patterns: list[str]  # globs, each of files or of folders
    advice: str = ""  # for when they match nothing

    @property
    def folder(self) -> str:
        """The deepest one that is sure to hold all matches."""
        return posixpath.commonpath(
            [posixpath.dirname(re.split(r"[*?[]", each)[0]) for each in self.patterns]
        )

    def among(self, names: Iterable[str]) -> list[str]:
        """The matches of the best format, in order, without the dataset's own test files."""
        from fsspec.utils import glob_translate

        globs = [*self.patterns, *(f"{each}/**" for each in self.patterns if "*" not in each)]
        matches = re.compile("|".join(map(glob_translate, globs))).match
        files = sorted(
            name for name in names if matches(name) and not METADATA_FILE.fullmatch(Path(name).name)
        )
        for formats in FORMATS:
            if found := [name for name in files if suffix(Path(name)) in formats]:
                return [name for name in found if not HELD_OUT.search(name)] or found
        raise HarnessError(f"There are no Parquet, JSON, CSV or text files in {self.title}.{self.advice}")


def choose(dataset: str, part: str, card_configs: Any) -> Selection:
    """`part` is a configuration, a folder, a file or a glob. If empty, it is the default of `datasets`."""
    # Old cards list bare names, which say nothing about files.
    configs = {str(each["config_name"]): each for each in card_configs or [] if isinstance(each, dict)}
    advice = f" Name a configuration, as in hf:{dataset}/NAME. It has {listed(configs)}." if configs else ""
    if part and part not in configs:
        return Selection(f"{dataset}/{part}", [part], advice)
    if not configs:
        return Selection(dataset, ["**"])
    defaults = [
        name for name in configs if len(configs) == 1 or name == "default" or configs[name].get("default")
    ]
    if not part and len(defaults) != 1:
        raise HarnessError(f"The dataset {dataset} has no default configuration.{advice}")
    name = part or defaults[0]
    return Selection(f"the configuration {name!r} of {dataset}", training_patterns(dataset, configs[name]))


def training_patterns(dataset: str, config: dict[str, Any]) -> list[str]:
    splits: dict[str, list[str]] = {}
    for entry in as_list(config.get("data_files") or "**"):
        split, paths = (str(entry["split"]), entry["path"]) if isinstance(entry, dict) else ("train", entry)
        inside = (posixpath.join(config.get("data_dir") or "", path) for path in as_list(paths))
        splits.setdefault(split, []).extend(map(posixpath.normpath, inside))
    usable = (
        ["train"]
        if "train" in splits
        else [name for name in splits if not HELD_OUT.search(name)] or [*splits]
    )
    if len(usable) > 1:
        raise HarnessError(
            f"The dataset {dataset} has several splits, and none is called 'train'. Name the files of one, "
            f"as in 'hf:{dataset}/FILES'. They are {listed(splits[name][0] for name in usable)}."
        )
    return splits[usable[0]]


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def listed(names: Iterable[str]) -> str:
    every = list(names)
    more = f" and {len(every) - MOST_NAMES} more, which its page lists" if every[MOST_NAMES:] else ""
    return ", ".join(every[:MOST_NAMES]) + more
