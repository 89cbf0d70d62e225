"""Campaigns of any size, made from events alone."""

import difflib
import random
from types import SimpleNamespace

from autoresearch_tui.campaign import events as e
from autoresearch_tui.campaign.fold import fold
from autoresearch_tui.campaign.settings import Settings
from autoresearch_tui.campaign.state import State
from autoresearch_tui.campaign.values import Code, Conditions, Result, Usage

SPENT = Usage(input_tokens=9_000, output_tokens=800, dollars=0.04)


def invented(ideas, words="Raise the learning rate"):
    """A CampaignSource, with `words` wherever an agent, a script or the user could have put them."""
    state, chance = State(), random.Random(1)

    def happen(*events):
        fold(state, events)

    def run(number, score, purpose="verdict"):
        place = len(state.experiments[number].runs) + 1
        result = Result(score=score, seconds=330, phases={"training": 300, "scoring": 30})
        if score is None:
            result = Result(cause="exception", detail=words, excerpt=f"Traceback\n{words}", seconds=20)
        happen(
            e.RunStarted(number, "full", purpose, place, 300, 0, run=place),
            e.RunFinished(number, place, result),
        )

    conditions = Conditions(
        budget=300, device=words, self_reported=True, files_protected=True, remarks=(words,)
    )
    happen(
        e.Created("night", Settings(agent="openai", model=words), "0" * 40, at=1e9), e.Prepared(conditions)
    )
    for number in range(ideas + 1):
        best = state.best.score if state.best else 1.0
        score = None if number % 7 == 3 else best + chance.gauss(0.002, 0.003) * best / (1 + number / 50)
        status = "crashed" if score is None else "kept" if score < best or not number else "reverted"
        code = Code(commit=f"{chance.getrandbits(160):040x}", base=state.best_id)
        happen(e.Opened(number, "idea" if number else "baseline", words, words, code, SPENT), e.Spent(SPENT))
        run(number, score)
        happen(e.Decided(number, status, "judge", words, "confirmed" if status == "kept" else None))
        happen(*[e.Promoted(number)] * (status == "kept"))
    for number in (0, state.best_id) * 2:
        run(number, state.experiments[number].score + chance.gauss(0, 0.0005), "headline")
    happen(e.Said(1, words), e.Stopped(words, at=1e9 + ideas * 330))
    diff = "\n".join(difflib.unified_diff(["A = 1", "B = 1"], ["A = 1", *words.split("\n")], lineterm=""))
    return SimpleNamespace(
        state=state,
        alive=False,
        activities=[],
        warnings=[words],
        diff=lambda _: diff,
        files=lambda _: None,
        log=lambda *_: None,
    )
