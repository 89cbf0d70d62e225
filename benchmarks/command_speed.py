"""Times every quick subcommand from the shell's point of view, on a stopped and on a running campaign.

    python -m benchmarks.command_speed [--sizes 100 10000] [--repeats 5] [--cpu]

It runs, verifies and ablates a real campaign of 100 instant experiments. A larger one is a copy, with the
reverted ideas repeated. A running one has a paused supervisor, whose journal grows before each command.
`export --weights` is always timed on a stopped copy, and `delete` only once.
"""

import argparse
import json
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path
from statistics import median

import msgspec
from msgspec.structs import replace

from autoresearch_tui.campaign import commands, events
from autoresearch_tui.campaign.fold import fold
from autoresearch_tui.campaign.repository import refs
from autoresearch_tui.campaign.state import Experiment
from autoresearch_tui.campaign.storage.folder import CampaignFolder, folder_for
from autoresearch_tui.campaign.storage.reader import CampaignReader
from autoresearch_tui.supervisor.client import CampaignClient
from autoresearch_tui.supervisor.storage.writer import writing
from benchmarks import toy
from harness.protocol import cache_root

REAL = 100  # experiments
WEIGHTS = 20_000_000  # bytes
AT_ANY_TIME = (
    "--help, skill, completion bash, list, status, status --json, history, history --json, show best, "
    "show best --diff, show best --log, ablate, export, export --patch, report, say hello, "
    "set ask always"
)

Clock = Callable[[], float]


def run(folder: CampaignFolder, *arguments: object, **environment: str) -> None:
    done = subprocess.run(toy.command(folder, *arguments), capture_output=True, env=os.environ | environment)
    if done.returncode:
        raise SystemExit(f"{arguments} failed: {done.stderr.decode()}")


def copy_of(folder: CampaignFolder, name: str) -> CampaignFolder:
    workspace = shutil.copytree(folder.workspace, folder.workspace.with_name(name))
    return folder_for(workspace, folder.path.name)


def grow(folder: CampaignFolder, size: int) -> None:
    """Repeat the reverted ideas' events, each time with a commit and a note of its own."""
    campaign = CampaignReader(folder)
    state, git = campaign.state, campaign.git
    stored = msgspec.json.Decoder(list[events.Event]).decode_lines(folder.journal.read_bytes())
    ideas = cycle(idea for idea in state.experiments if idea.status == "reverted" and not idea.earlier)
    originals = dict(zip(range(len(state.experiments), size + 1), ideas, strict=False))
    git.run("fast-import", "--quiet", data="".join(_commits(state.tag, originals)).encode())
    commits = git.refs(refs.experiment_refs(state.tag))
    lines_of: dict[int, list[list[events.Event]]] = {}
    for line in stored:
        ours = [event for event in line if isinstance(event, _OF_AN_IDEA) and _is_no_variant(event)]
        if ours:
            lines_of.setdefault(ours[0].experiment, []).append([*ours])
    added = bytearray()
    for number, original in originals.items():
        code = replace(original.code, commit=commits[f"{refs.experiment_refs(state.tag)}{number}"])
        for line in lines_of[original.id]:
            line = [replace(event, experiment=number, at=state.updated) for event in line]
            line = [
                replace(event, code=code) if isinstance(event, events.Opened) else event for event in line
            ]
            fold(state, line)
            added += msgspec.json.encode(line) + b"\n"
        folder.experiment(number).mkdir()
    for path in filter(None, (folder.journal, folder.backup)):
        path.write_bytes(path.read_bytes() + added)
    notes = _commit(refs.notes_ref(state.tag), "Notes", f"{refs.notes_ref(state.tag)}^0")
    for number in originals:
        note = msgspec.json.encode(refs.note_for(state, state.experiments[number])) + b"\n"
        notes += f"N inline {state.experiments[number].code.commit}\ndata {len(note)}\n{note.decode()}"
    git.run("fast-import", "--quiet", data=notes.encode())


_OF_AN_IDEA = events.Opened, events.RunStarted, events.RunFinished, events.Decided


def _is_no_variant(event: events.Event) -> bool:
    return getattr(event, "variant", None) is None


def _commits(tag: str, originals: dict[int, Experiment]) -> Iterator[str]:
    for number, original in originals.items():
        yield _commit(f"{refs.experiment_refs(tag)}{number}", str(number), original.code.commit)


def _commit(ref: str, message: str, parent: str) -> str:
    """For `git fast-import`."""
    return f"commit {ref}\ncommitter A <a@localhost> 0 +0000\ndata {len(message)}\n{message}\nfrom {parent}\n"


def with_weights(folder: CampaignFolder) -> CampaignFolder:
    """A copy that passes for a campaign of the included trainer, since only those have weights."""
    copy = copy_of(folder, f"{folder.workspace.name}-weights")
    with writing(copy) as writer:
        writer.record(events.Configured(replace(writer.state.settings, train_command=None), ()))
        best = writer.state.best_history[-1]
    header = json.dumps({"__metadata__": {}}).encode()
    copy.weights(best).write_bytes(len(header).to_bytes(8, "little") + header + bytes(WEIGHTS))
    data = cache_root() / "data" / "toy"
    (data / "train").mkdir(parents=True, exist_ok=True)
    (data / "manifest.json").write_text('{"tokenizer_fingerprint": null}')
    (data / "train" / "tokenizer.json").write_text("{}")
    return copy


@contextmanager
def supervised(folder: CampaignFolder) -> Iterator[None]:
    """With --ask always, the idea that it starts before the pause is not run."""
    run(folder, "run", "--detach", "--experiments", "none", "--ask", "always")
    try:
        run(folder, "pause")
        yield
    finally:
        run(folder, "stop")


def timed(folder: CampaignFolder, weights: CampaignFolder, repeats: int, clock: Clock) -> dict[str, float]:
    """Those that leave the history as it is come first, so that `ablate` only prints. `verify` never does."""
    campaign, seconds = CampaignReader(folder), dict[str, list[float]]()
    client, best, is_running = CampaignClient(folder, campaign), campaign.state.best_id, campaign.alive

    def measure(name: str, *arguments: object, where: CampaignFolder = folder, **environment: str) -> None:
        if is_running:
            client.send(commands.Set({"ask_timeout": "600"}))
        began = clock()
        run(where, *(arguments or name.split()), **environment)
        seconds.setdefault(name, []).append(clock() - began)

    for _ in range(repeats):
        for name in AT_ANY_TIME.split(", "):
            measure(name)
        measure("export --weights", "export", "--weights", "best.safetensors", where=weights)
        line = f"autoresearch -C {folder.workspace} status --tag "
        asked = {"COMP_LINE": line, "COMP_POINT": str(len(line)), "_ARGCOMPLETE_STDOUT_FILENAME": os.devnull}
        measure("completing a tag", "status", where=folder, _ARGCOMPLETE="1", **asked)
    for repeat in range(repeats):
        measure("train best", "train", "best", "-o", f"{folder.workspace}-model-{repeat}")
        measure("ablate, with two more seeds", "ablate", "--runs", 2)
    for _ in range(repeats):
        measure("verify, with its six runs", "verify")
    for repeat in range(repeats):
        measure("try", "try", f"KNOB_0={9 + repeat / 100}")
        campaign.refresh()
        measure("abort", "abort", len(campaign.state.experiments) - 1)
        measure("revert", "revert", best)
        measure("undo")
        if not is_running:
            measure("resume")
        measure("pause")
    if not is_running:
        measure("delete", "delete", folder.path.name, "--yes")
    return {name: median(times) for name, times in seconds.items()}


def processor_time() -> float:
    """Of the commands that have ended, and not of a supervisor."""
    return os.times().children_user + os.times().children_system


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--sizes", type=int, nargs="+", default=[REAL, 10_000], help=f"{REAL} or more")
    parser.add_argument("--repeats", type=int, default=5, help="of which the median is given")
    parser.add_argument("--cpu", action="store_true", help="give processor time, for a busy machine")
    options = parser.parse_args()
    clock = processor_time if options.cpu else time.perf_counter
    columns = {}
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["AUTORESEARCH_CACHE"] = str(Path(scratch, "cache"))
        os.environ["PYTHONPYCACHEPREFIX"] = str(Path(scratch, "bytecode"))  # which an installed package has
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        real = toy.make(Path(scratch, "real"))
        subprocess.run(toy.run_command(real, "--experiments", REAL), check=True, stdout=subprocess.DEVNULL)
        run(real, "verify")
        run(real, "ablate")
        for size in options.sizes:
            stopped = copy_of(real, f"stopped-{size}")
            grow(stopped, size)
            running = copy_of(stopped, f"running-{size}")
            weights = with_weights(stopped)
            columns[f"{size:,}, stopped"] = timed(stopped, weights, options.repeats, clock)
            with supervised(running):
                columns[f"{size:,}, running"] = timed(running, weights, options.repeats, clock)
    print("| Command |", *(f"{title} |" for title in columns))
    print("|---|" + "--:|" * len(columns))
    for name in next(iter(columns.values())):
        cells = (f"{column[name]:.2f} s |" if name in column else "|" for column in columns.values())
        print(f"| `{name}` |", *cells)


if __name__ == "__main__":
    main()
