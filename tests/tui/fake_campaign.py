"""A made-up campaign in a real folder and a real repository, for tests and the benchmark."""

import math
import random
import subprocess
import time
from pathlib import Path
from typing import IO

import msgspec

from autoresearch_tui import files
from autoresearch_tui.campaign import events as e
from autoresearch_tui.campaign.fold import fold
from autoresearch_tui.campaign.settings import Settings
from autoresearch_tui.campaign.state import State
from autoresearch_tui.campaign.storage.folder import folder_for
from autoresearch_tui.campaign.streams import Activity, Entry, Step
from autoresearch_tui.campaign.values import Change, Code, Conditions, Purpose, Result, RunKind, Usage
from autoresearch_tui.files import append_line, replace_file
from autoresearch_tui.judge import studies

BUDGET = 300.0
CONDITIONS = Conditions(
    budget=BUDGET, device="NVIDIA H100 80GB", attention="FA3", data="climbmix", sandbox="landlock",
    files_protected=True, network_protected=True,
)  # fmt: skip
IDEAS = ("Shorter window in the first layers", "Halve the batch", "GELU for ReLU²", "Longer warmdown")
SCRIPT = """\
import torch

DEPTH = 8
MATRIX_LR = {rate}  # Muon's learning rate
WINDOW = "SSSL"


class Attention(torch.nn.Module):
    def window(self, layer: int, seq_len: int) -> int:
        shrink = {shrink} if layer < 3 else 8
        return seq_len // shrink
"""
WORDS = (
    "Both window cuts paid off through **extra steps**, not through better learning per token, "
    "so try `shrink = 16` in the first layers only.\n\n"
    "- early layers attend locally\n- 2**11 to 2**12 failed\n"
)


def step(number: int, total: int, offset: float = 0.0) -> Step:
    part = number / total
    loss = 2.75 + offset + 6 * math.exp(-30 * part) + 1.1 * (1 - part) ** 2 + 0.008 * math.sin(number * 0.7)
    rate = 1.9e6 + 4e4 * math.sin(number * 1.3)
    return Step(
        step=number, seconds=round(part * BUDGET, 2), progress=round(part, 4), tokens=number * 2**19,
        loss=round(loss, 5), tokens_per_second=round(rate), mfu=46.1, memory_gb=21.4, gpu_use=98.0,
    )  # fmt: skip


def lines(records: list[Step] | list[Entry]) -> bytes:
    return msgspec.json.Encoder().encode_lines(records)


class FakeCampaign:
    """Plays the supervisor's part: it writes the journal and the streams, and can hold the lock."""

    def __init__(self, workspace: Path, settings: Settings | None = None, versions: int = 12) -> None:
        self.folder = folder_for(workspace, "jan2")
        self.folder.path.mkdir(parents=True)
        self.folder.manifest.write_text("format = 1\n")
        self.state, self.random = State(), random.Random(0)
        self.commits = _commits(workspace, versions)
        self.steps_a_run, self.padding = 300, 0  # padding is the bytes added to each transcript and each log
        self._lock: IO[bytes] | None = None
        settings = settings or Settings(agent="openai", model="gpt-5", file="train.py")
        self.add(e.Created("jan2", settings, self.commits[0]), e.Started(1))

    def add(self, *events: e.Event) -> None:
        append_line(self.folder.journal, events)
        fold(self.state, events)

    def come_alive(self) -> None:
        self._lock = files.acquire_lock(self.folder.lock, 10)

    def die(self) -> None:
        if self._lock:
            self._lock.close()

    def doing(self, *activities: Activity) -> None:
        replace_file(self.folder.live, msgspec.json.encode(activities))

    def open(self, description: str = "", author: str = "openai") -> int:
        number, best = len(self.state.experiments), self.state.best
        commit = self.commits[number % len(self.commits)]
        parent = best.code.commit if best else commit
        changes = (Change(f"SETTING_{number % 12}", "1", str(number % 17)),) if number else ()
        code = Code(commit=commit, parent=parent, base=self.state.best_id, changes=changes)
        usage = Usage(input_tokens=9000, output_tokens=800, dollars=0.002) if number else Usage()
        description = description or (self.random.choice(IDEAS) if number else "baseline")
        author = author if number else ""
        self.add(
            e.Opened(
                number, "idea" if number else "baseline", author, description, code, usage, 20 * bool(number)
            )
        )
        self.add(e.Spent(usage))
        if not self.state.conditions:
            self.add(e.Prepared(CONDITIONS))
        self.folder.experiment(number).mkdir()
        entries = [
            *[Entry(0, "reasoning", WORDS)] * (self.padding // len(WORDS)),
            Entry(0, "tool", "read train.py", SCRIPT),
            Entry(0, "text", WORDS),
            Entry(0, "tool", "edit train.py  +2 −2", "shrink = 16"),
        ]
        self.folder.transcript(number).write_bytes(lines(entries if number else []))
        return number

    def start(
        self, number: int, kind: RunKind = "full", purpose: Purpose = "verdict", worker: int = 0
    ) -> int:
        run = len(self.state.experiments[number].runs) + 1
        self.add(e.RunStarted(number, kind, purpose, 41 + run, BUDGET, worker, run=run))
        return run

    def train(self, number: int, run: int, first: int, last: int, offset: float = 0.0) -> None:
        steps = [step(index, self.steps_a_run, offset) for index in range(first, last)]
        with self.folder.steps(number, run).open("ab") as file:
            file.write(lines(steps))
        with self.folder.log(number, run).open("a") as file:
            file.write("compiling a kernel\n" * (self.padding // 19 if not first else 0))
            file.writelines(f"\rstep {each.step:05} | loss: {each.loss}" for each in steps)

    def measure(
        self, number: int, score: float, kind: RunKind = "full", purpose: Purpose = "verdict"
    ) -> None:
        run = self.start(number, kind, purpose)
        self.train(number, run, 0, self.steps_a_run + 1, min(score - 0.97, 1) * 3)
        result = Result(
            score=score, seconds=308, steps=950, tokens=498_000_000, last_loss=2.8, memory_gb=21.4
        )
        self.add(e.RunFinished(number, run, result))

    def keep(self, number: int, *, confirmed: bool = True, gain: float | None = None) -> None:
        evidence = ("confirmed" if confirmed else "within noise") if number else None
        self.add(
            e.Decided(number, "kept", "judge", "better than the best", evidence, gain), e.Promoted(number)
        )

    def crash(self, number: int) -> None:
        run, detail = self.start(number), "CUDA out of memory. Tried to allocate 8.00 GiB"
        excerpt = f'Traceback (most recent call last):\n  File "train.py", line 9, in window\n{detail}'
        self.add(e.RunFinished(number, run, Result(cause="out of memory", detail=detail, excerpt=excerpt)))
        self.add(e.Decided(number, "crashed", "judge", f"out of memory: {detail}"))

    def idea(self) -> None:
        number, best = self.open(), self.state.best
        if not best or best.score is None:
            self.measure(number, 0.9979)
            self.keep(number)
        elif number % 40 in (30, 31, 32):
            self.crash(number)
        elif number % 7 == 6:
            self.measure(number, 1.2, "trial")
            self.add(e.Decided(number, "reverted", "judge", "clearly behind in its trial"))
        else:
            change = 0.9 if number == 17 else self.random.gauss(0.0015, 0.003) / (1 + number / 100)
            self.measure(number, best.score + change)
            if change < 0:
                self.keep(number, confirmed=change < -0.001, gain=-change)
            else:
                reason = f"{change:.4f} worse than #{best.id}"
                self.add(e.Decided(number, "reverted", "judge", reason, gain=-change))

    def play(self, experiments: int) -> "FakeCampaign":
        for _ in range(experiments):
            self.idea()
        return self

    def ablate(self, keeps: int) -> None:
        """A finished ablation of the latest keeps."""
        state, best = self.state, self.state.experiments[self.state.best_history[-1]]
        self.add(e.StudyAsked(len(state.studies), 3), e.VariantMade(best.id, best.code))
        for number in state.best_history[1:][-keeps:]:
            self.add(e.VariantMade(number, state.experiments[number].code, (number,)))
        while spec := studies.study_run(state):
            variant = state.variants[spec.variant or 0]
            run, score = len(variant.runs) + 1, self.random.gauss(0.9 + 0.001 * len(variant.without), 0.0003)
            self.add(e.RunStarted(**spec.fields(), run=run))
            self.add(e.RunFinished(variant.id, run, Result(score=score, seconds=308), variant.number))
        self.add(e.StudyEnded())

    def in_flight(self, part: float = 0.64, worker: int = 0) -> Activity:
        """Open an idea and leave it training."""
        number = self.open()
        self.train(
            number, self.start(number, worker=worker), 0, int(self.steps_a_run * part), -0.08 + worker / 30
        )
        return Activity(phase="training", since=time.time() - part * BUDGET, experiment=number)


def _commits(workspace: Path, versions: int) -> list[str]:
    stream = ""
    for version in range(versions):
        script = SCRIPT.format(rate=round(0.04 + version / 1000, 3), shrink=8 + version)
        stream += "commit refs/heads/made-up\ncommitter A <a@localhost> 0 +0000\ndata 0\n"
        stream += f"M 100644 inline train.py\ndata {len(script)}\n{script}\n"
    subprocess.run(["git", "init", "-q"], cwd=workspace, check=True)
    subprocess.run(["git", "fast-import", "--quiet"], cwd=workspace, input=stream.encode(), check=True)
    return subprocess.check_output(
        ["git", "rev-list", "--reverse", "made-up"], cwd=workspace, text=True
    ).split()
