"""How quick and how light the screen is, through a real pty at 160×48, with `wandb leet` beside it.

    python -m benchmarks.screen_speed [--wandb VENV] [--sizes 100 10000] [--quick]

VENV is a virtual environment that has wandb. It runs offline, in a network namespace and with an empty
HOME, so that part needs Linux. leet gets only the two 950-step runs that our chart opens on, whatever the
size of our campaign, which favours it.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from statistics import median

import psutil

from autoresearch_tui.campaign import events
from autoresearch_tui.campaign.streams import Activity, Transcript
from tests.tui.fake_campaign import FakeCampaign, lines, step
from tests.tui.terminal import Terminal

STEPS = 950  # of a five-minute run on an H100
PADDING = 13_000  # bytes of each transcript and each log: with their framing, 300 MB at 10,000 experiments
REPEAT_SECONDS = 1 / 30  # of a held key
NIGHT = 140  # experiments in twelve hours
ESCAPE = "\x1b"
VIEW_KEYS = {  # the keys that come first, and the one that is timed
    "enter  details": ("", "\r"),
    "c  compare": ("jcjj", "c"),
    "b  baseline to best": ("", "b"),
    "i  campaign": ("", "i"),
    "R  results": ("", "R"),
    "S  settings": ("", "S"),
    "L  campaigns": ("", "L"),
    "C  switch": ("", "C"),
    "K  delete": ("", "K"),
    "V  verify": ("", "V"),
    "W  ablate": ("", "W"),
    "D  drop": ("", "D"),
    "B  train best": ("", "B"),
    "O  export weights": ("", "O"),
    "I  queue an idea": ("", "I"),
    "r  revert": ("fg", "r"),
    "m  asking": ("", "m"),
    "?  help": ("", "?"),
    ":  palette": ("", ":"),
    "/  a letter to filter": ("/", "w"),
    "f  status": ("", "f"),
    "o  by score": ("", "o"),
    "o  by gain": ("o", "o"),
    "M  metric": ("", "M"),
    "G  end": ("", "G"),
    "z  zoom": ("", "z"),
    "l  log": ("", "l"),
    "v  axis": ("", "v"),
    "1  another pane": ("", "1"),
    "T  theme": ("", "T"),
}
AUTORESEARCH = [sys.executable, "-P", "-m", "autoresearch_tui"]
WANDB_RUNS = """
import json, sys, wandb
for _ in range(2):
    with wandb.init(mode="offline") as run:
        for line in open(sys.argv[1]):
            run.log({key: value for key, value in json.loads(line).items() if key != "step"})
"""

Figure = tuple[str, str]  # what was measured, and the result
Opener = Callable[[], Terminal]


def has_chart(text: str) -> bool:
    return re.search("[\u2801-\u28ff]{3}", text) is not None


def is_full(text: str) -> bool:
    """Transcript, diff, both charts, the table and the footer."""
    return has_chart(text) and all(
        part in text for part in ("edit train.py", "+ MATRIX_LR", "tok/s", "q quit")
    )


def spread(seconds: list[float]) -> str:
    return f"{median(seconds):.2f} s ({min(seconds):.2f} to {max(seconds):.2f})"


def percentiles(seconds: list[float]) -> str:
    ordered = sorted(seconds)
    high = ordered[min(len(ordered) - 1, int(len(ordered) * 0.95))]
    return f"p95 {high * 1000:.0f} ms, median {median(ordered) * 1000:.0f}, worst {ordered[-1] * 1000:.0f}"


def family(terminal: Terminal) -> list[psutil.Process]:
    process = psutil.Process(terminal.process.pid)
    return [process, *process.children(recursive=True)]


def memory(terminal: Terminal) -> str:
    return f"{sum(process.memory_info().rss for process in family(terminal)) / 1e6:.0f} MB"


def load(terminal: Terminal, during: Callable[[], object]) -> str:
    def used() -> float:
        return sum(sum(process.cpu_times()[:4]) for process in family(terminal))

    before, started = used(), time.perf_counter()
    during()
    return f"{(used() - before) / (time.perf_counter() - started):.1%} of a core"


def first_frame(opener: Opener, ready: Callable[[str], bool]) -> float:
    with opener() as terminal:
        return terminal.when(ready, every=1.5) - terminal.started


def presses(
    terminal: Terminal, keys: Sequence[str], patience: float = 0.2
) -> tuple[list[float], list[float]]:
    """For each key, the time to its first paint and to its last. Nothing else is moving on the screen."""
    paints = [(terminal.send(key), terminal.listen(patience)) for key in keys]
    return [at[0] - sent for sent, at in paints if at], [at[-1] - sent for sent, at in paints if at]


def view_keys(terminal: Terminal, campaign: FakeCampaign, rounds: int) -> Iterator[Figure]:
    """Each press follows a new experiment, so that nothing is left over from the press before."""
    for name, (before, key) in VIEW_KEYS.items():
        first, last = list[float](), list[float]()
        for _ in range(rounds):
            campaign.idea()
            terminal.listen(0.5)
            presses(terminal, before)
            to_first, to_last = presses(terminal, key, patience=0.6)
            first, last = first + to_first, last + to_last
            presses(terminal, ESCAPE * 2 + "4")
        usual, worst, whole = (1000 * seconds for seconds in (median(first), max(first), median(last)))
        yield (
            name,
            f"to paint: median {usual:.0f} ms, worst {worst:.0f}; to the last paint: median {whole:.0f}",
        )


def held_down(terminal: Terminal, count: int) -> list[float]:
    """For each repeat of j, the time until the table's position shows it."""
    terminal.send("4g")
    terminal.when(lambda text: " 1 of " in text, every=0.3)
    sent = []
    for _ in range(count):
        sent.append(terminal.send("j"))
        terminal.listen(REPEAT_SECONDS)
    terminal.listen(1)
    places = [(at, re.search(r" (\d+) of [\d,]+ · esc", text)) for at, text in terminal.frames()]
    return [
        next(at for at, place in places if place and int(place[1]) >= index + 2) - moment
        for index, moment in enumerate(sent)
    ]


def streaming(terminal: Terminal, campaign: FakeCampaign, seconds: float) -> Iterator[Figure]:
    """Thirteen steps a second, four times an H100's pace, while the agent thinks ahead."""
    activity = campaign.in_flight(0.3)
    campaign.doing(activity, Activity(phase="thinking", since=time.time(), slot=0))
    terminal.when(lambda text: "● training" in text, every=1)
    number, jobs = len(campaign.state.experiments) - 1, Transcript(campaign.folder.thinking(0))
    written: dict[int, float] = {}

    def train() -> None:
        for index in range(STEPS // 3, STEPS // 3 + int(seconds * 13)):
            written[index] = time.perf_counter()
            campaign.train(number, 1, index, index + 1)
            jobs.add("text", "a few more words " + "\n\n" * (index % 20 == 0))
            terminal.listen(1 / 13)

    yield "streaming", load(terminal, train)
    terminal.listen(0.5)
    seen = [(at, re.search(r"step (\d+) ·", text)) for at, text in terminal.frames()]
    delays = [
        next(at for at, found in seen if found and int(found[1]) >= index) - moment
        for index, moment in written.items()
    ]
    yield "a new step on screen", percentiles(delays)
    campaign.add(events.RunDropped(number, 1), events.Decided(number, "reverted", "user", "aborted"))


def replayed_night(terminal: Terminal, campaign: FakeCampaign, experiments: int) -> str:
    sizes = []
    for index in range(experiments + 1):
        campaign.idea()
        terminal.listen(0.21)
        if index % (experiments // 4) == 0:
            sizes.append(memory(terminal))
    return " → ".join(sizes)


def answer_time(workspace: Path, command: str) -> float:
    started = time.perf_counter()
    subprocess.run([*AUTORESEARCH, command], cwd=workspace, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started


def paused_campaign(workspace: Path, size: int) -> FakeCampaign:
    workspace.mkdir()
    campaign = FakeCampaign(workspace, versions=101)
    campaign.padding, campaign.steps_a_run = PADDING, 5
    campaign.play(max(size - 100, 0))
    campaign.steps_a_run = STEPS
    campaign.play(min(size, 100))
    campaign.ablate(keeps=20)
    shutil.copytree(
        campaign.folder.path, campaign.folder.path.with_name("other"), ignore=shutil.ignore_patterns("[0-9]*")
    )
    campaign.add(events.Paused("paused by you"))
    campaign.come_alive()
    return campaign


def ours(opener: Opener, campaign: FakeCampaign, scale: float, replay: bool) -> Iterator[Figure]:
    with opener() as terminal:
        terminal.when(is_full, every=1.5)
        yield "idle", load(terminal, partial(terminal.listen, 15 * scale))
        first, last = presses(terminal, "j" * int(40 * scale))
        yield "j to paint", percentiles(first)
        yield "j to all four panes", percentiles(last)
        yield "j held down", percentiles(held_down(terminal, int(80 * scale)))
        yield "esc to paint", percentiles(presses(terminal, f"j{ESCAPE}" * 5, patience=0.4)[0][1::2])
        yield from view_keys(terminal, campaign, round(3 * scale))
        campaign.add(events.Resumed())
        yield from streaming(terminal, campaign, 12 * scale)
        yield "memory", memory(terminal)
        if replay:
            yield "memory over a night", replayed_night(terminal, campaign, int(NIGHT * scale))


def leet(opener: Opener, scale: float) -> Iterator[Figure]:
    with opener() as terminal:
        terminal.when(has_chart, every=1.5)
        yield "idle", load(terminal, partial(terminal.listen, 15 * scale))
        yield "an arrow to paint", percentiles(presses(terminal, ["\x1b[B", "\x1b[A"] * int(20 * scale))[0])
        yield "memory", memory(terminal)


def leet_opener(venv: Path, folder: Path) -> Opener:
    (folder / "home").mkdir(parents=True)
    (folder / "steps.jsonl").write_bytes(lines([step(number, STEPS) for number in range(STEPS)]))
    env = {
        "HOME": str(folder / "home"),
        "PATH": os.defpath,
        "WANDB_MODE": "offline",
        "WANDB_ERROR_REPORTING": "false",
    }
    offline = ["unshare", "--map-root-user", "--net"]
    command = [*offline, str(venv / "bin" / "python"), "-c", WANDB_RUNS, "steps.jsonl"]
    subprocess.run(command, cwd=folder, env=env, check=True, capture_output=True)
    return partial(Terminal, [*offline, str(venv / "bin" / "wandb"), "leet", "wandb"], folder, env)


def report(title: str, figures: Iterator[Figure]) -> None:
    print(title)
    for name, result in figures:
        print(f"  {name:<24}{result}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--wandb", type=Path, metavar="VENV", help="without it, leet is left out")
    parser.add_argument(
        "--sizes", type=int, nargs="+", default=[100, 10_000], help="experiments, 100 or more"
    )
    parser.add_argument("--quick", action="store_true", help="a third of the samples")
    options = parser.parse_args()
    scale = 1 / 3 if options.quick else 1
    with tempfile.TemporaryDirectory(prefix="screen-speed-") as name:
        root = Path(name)
        os.environ["AUTORESEARCH_CACHE"] = str(root / "cache")
        campaigns = {
            f"{size:,} experiments": paused_campaign(root / str(size), size) for size in options.sizes
        }
        openers: dict[str, Opener] = {
            title: partial(Terminal, AUTORESEARCH, campaign.folder.workspace, os.environ)
            for title, campaign in campaigns.items()
        }
        if options.wandb:
            openers["wandb leet"] = leet_opener(options.wandb.absolute(), root / "leet")
        rounds = [  # interleaved; the first round only warms the caches
            {
                title: first_frame(opener, is_full if title in campaigns else has_chart)
                for title, opener in openers.items()
            }
            for _ in range(1 + round(6 * scale))
        ][1:]
        report("First full frame", ((title, spread([each[title] for each in rounds])) for title in openers))
        for index, (title, campaign) in enumerate(campaigns.items()):
            times = {
                command: [answer_time(campaign.folder.workspace, command) for _ in range(round(6 * scale))]
                for command in ("status", "history")
            }
            report(f"Commands, {title}", ((command, spread(each)) for command, each in times.items()))
            report(f"The screen, {title}", ours(openers[title], campaign, scale, replay=not index))
        if options.wandb:
            report("wandb leet", leet(openers["wandb leet"], scale))


if __name__ == "__main__":
    main()
