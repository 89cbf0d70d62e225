"""The autoresearch.toml and the program.md that a set-up writes."""

import json
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ..campaign.settings import Settings

_COMMENTS = {
    "train_command": "Trains or measures. It runs in a sandbox, on a copy of the repository.",
    "file": "What agents may edit: files, folders or globs.",
    "metric": "The score: the name of a figure that the command prints, or wall_seconds.",
    "goal": '"min" if a lower score is better, "max" if a higher one is.',
    "check": "Must exit with 0, or the edit is reverted without being measured.",
    "limit": "Bounds on other figures that the command prints.",
    "holdout_command": "Prints the same metric on held-out data, to show whether a gain is real.",
    "holdout_path": "That data, which only holdout_command may read.",
    "target": "Stop once the best has this score.",
    "patience": "Stop after this many ideas in a row with no keep.",
}
_EXAMPLES = {
    "check": "python -m pytest -q",
    "limit": ["latency_ms<=50"],
    "holdout_command": "python evaluate.py --split test",
    "holdout_path": "data/test",
    "target": 0.95,
    "patience": 30,
}


def settings_text(options: Mapping[str, object]) -> str:
    """The options, then the examples that they leave unused, commented out."""
    given = [name for name in {**_COMMENTS, **options} if name in options]
    entries = [(name, "", options[name]) for name in given]
    entries += ((name, "# ", value) for name, value in _EXAMPLES.items() if name not in options)
    blocks = (
        (f"# {_COMMENTS[name]}\n" if name in _COMMENTS else "") + f"{mark}{name} = {_as_toml(value)}\n"
        for name, mark, value in entries
    )
    return "\n".join([*blocks, "# Every option of `autoresearch run --help` can be a key here.\n"])


def _as_toml(value: object) -> str:
    """JSON's strings, numbers and arrays are TOML's too."""
    return json.dumps(value, ensure_ascii=False)


def program_text(settings: Settings) -> str:
    files = "".join(f"- `{pattern}`\n" for pattern in settings.patterns)
    check = f"- `{settings.check}` must keep passing.\n" if settings.check else ""
    best = "lowest" if settings.goal == "min" else "highest"
    return f"""\
# Standing orders

A language model reads these before each idea, so an edit to them takes effect without a restart.

## The goal

Get the {best} `{settings.metric}` from `{settings.train_command}`.

## What may change

{files}
## What may not

- How the score is computed, the data that it is computed on, and the amount of work that is measured.
- The seed. A lucky seed is not a result.
- The installed packages.
{check}
## How to work

- Try one idea at a time, and say what you expect from it and why.
- Make changes large enough to stand out from the noise.
- After a gain, push further the same way. After a clear loss, consider the opposite.
- Prefer simple code. A small gain is not worth a page of special cases.
"""


@contextmanager
def written(folder: Path, texts: Mapping[str, str]) -> Iterator[None]:
    """Nothing is overwritten, and the files are taken back if the block fails."""
    with ExitStack() as undo:
        for name, text in texts.items():
            with (folder / name).open("x", encoding="utf-8") as file:
                undo.callback((folder / name).unlink)
                file.write(text)
        yield
        undo.pop_all()
