"""`verify` and `ablate`: ask for the runs, make them if no supervisor does, and print what they show."""

import math
import sys
import time
from argparse import Namespace
from dataclasses import asdict

from ...campaign.commands import Ablate, Command, Drop, Verify
from ...campaign.state import State, Study
from ...campaign.storage.reader import CampaignReader
from ...errors import UsageError, UserError
from ...judge import studies
from ...judge.findings import Findings
from ...judge.headline import headline, last_crash, pairs_made, verification_runs_left
from ...judge.holdout import holdout
from ...judge.runs import full_budget
from ...lifecycle import best_is_broken
from ...summaries import study_summary
from ...summaries.gain_summary import describe_gain, describe_holdout
from ...summaries.study_summary import Ablation, KeepWorth
from ...summaries.summary import run_result, running_state
from ...supervisor.client import CampaignClient
from ...text import clean, one_line, plural
from ..locate import require_folder
from ..output import print_result


def verify(parsed: Namespace) -> None:
    if parsed.seconds is not None and not 0 < parsed.seconds < math.inf:
        raise UsageError("--budget must be a number of seconds above 0.")
    campaign = _campaign(parsed)
    state, best = campaign.state, campaign.state.best_id
    _measure(campaign, Verify(parsed.runs, parsed.seconds))
    if parsed.seconds not in (None, full_budget(state)):
        _print_at_budget(state, _finished(campaign, parsed.seconds), as_json=parsed.json)
        return
    if state.best_id != best:
        raise UserError(f"#{state.best_id} became the best meanwhile. Pause the campaign, and verify again.")
    crash = last_crash(state)
    failed = f"A run of #{crash.experiment} failed ({run_result(crash)}). " if crash else ""
    if left := verification_runs_left(state):
        raise _interrupted(campaign, "Verification", left, failed if state.faults else "")
    if not (found := headline(state)):
        why = failed or "The baseline and the best ran under different loads. "
        raise UserError(f"{why}Too few pairs of runs are left for a gain. The same command adds more.")
    if (unused := pairs_made(state) - found.best_runs) > 0:
        print(
            f"The gain leaves out {plural(unused, 'seed')} whose runs failed or were disturbed.",
            file=sys.stderr,
        )
    if parsed.json:
        print_result(asdict(found) | ({"holdout": holdout(state)} if state.settings.holdout_command else {}))
        return
    print(describe_gain(state))
    if held_out := describe_holdout(state):
        print(f"Held out: {held_out}")


def ablate(parsed: Namespace) -> None:
    campaign = _campaign(parsed)
    state, study = campaign.state, studies.latest(campaign.state)
    earlier = Ablation(state, study) if study else None
    if parsed.runs or not earlier or earlier.caveat or earlier.crash:
        _measure(campaign, Ablate(parsed.runs))
    ablation = Ablation(state, _finished(campaign, None))
    if ablation.crash:
        raise UserError(f"The ablation has no result: {ablation.crash}. The same command tries other seeds.")
    if parsed.json:
        print_result(_ablation_json(ablation.worths))
        if ablation.caveat:
            print(ablation.caveat, file=sys.stderr)
    else:
        print(*_table(ablation.table), *ablation.notes(offers=not parsed.drop), sep="\n", flush=True)
    if parsed.drop and ablation.to_drop:
        _measure(campaign, Drop(ablation.to_drop))
    elif parsed.drop:
        print("Nothing was dropped.", file=sys.stderr)


def _campaign(parsed: Namespace) -> CampaignReader:
    if parsed.runs is not None and parsed.runs < 2:
        raise UsageError("--runs must be at least 2: one pair of runs gives no interval.")
    return CampaignReader(require_folder(parsed))


def _measure(campaign: CampaignReader, command: Command) -> None:
    """Returns when the runs that it asks for are made, or no supervisor is left to make them."""
    client = CampaignClient(campaign.folder, campaign)
    reply = client.send(command)
    if not reply.ok:
        raise UserError(reply.message)
    print(clean(reply.message), file=sys.stderr, flush=True)
    client.work_unless_supervised()
    campaign.refresh()
    state, shown = campaign.state, ""
    try:
        while campaign.alive and _is_waiting(state, command) and not best_is_broken(state):
            if (progress := study_summary.progress(state)) not in ("", shown):
                print(shown := progress, file=sys.stderr, flush=True)
            time.sleep(0.1)
            campaign.refresh()
    except KeyboardInterrupt:
        raise UserError(
            "The supervisor goes on with the runs. The same command waits for them again."
        ) from None


def _is_waiting(state: State, command: Command) -> bool:
    if isinstance(command, Verify) and command.budget in (None, full_budget(state)):
        return bool(verification_runs_left(state))
    return bool(state.study) and not isinstance(command, Drop)


def _finished(campaign: CampaignReader, budget: float | None) -> Study:
    study = studies.latest(campaign.state, budget)
    assert study
    if not Findings(campaign.state, study).is_finished:
        raise _interrupted(campaign, "Verification" if budget else "The ablation", studies.count_left(study))
    return study


def _interrupted(campaign: CampaignReader, what: str, left: int, why: str = "") -> UserError:
    how = "".join(running_state(campaign.state, campaign.alive)).rstrip(".")
    if best_is_broken(campaign.state) and campaign.state.pause:
        return UserError(f"{what} cannot begin: {campaign.state.pause.reason}.")
    if not why and not campaign.alive:
        why = f"The campaign is {how}. "
    elif not why:
        why = "One of its runs was aborted. " if left else "The supervisor's log says why. "
    rest = f" with {plural(left, 'run')} left" if left else ""
    return UserError(f"{what} was cut short{rest}. {why}The same command carries on.")


def _print_at_budget(state: State, study: Study, *, as_json: bool) -> None:
    found, fate, text, held_out = study_summary.at_budget(state, study)
    if not found:
        raise UserError(text)
    print(text, file=sys.stderr if as_json else sys.stdout)  # it also names crashes, which the JSON does not
    if not as_json:
        return
    gain = {"gain": found.gain, "low": found.low, "high": found.high}
    scores = {"baseline": found.variant, "best": found.best, "best_id": study.best}
    runs = {"baseline_runs": found.pairs, "best_runs": found.pairs}
    more = {"holdout": held_out} if state.settings.holdout_command else {}
    print_result({**gain, **scores, **runs, "budget": study.budget, "outcome": fate, **more})


def _ablation_json(worths: list[KeepWorth]) -> list[dict[str, object]]:
    """A row for each keep, whose figures are of that keep alone."""

    def facts(row: KeepWorth) -> dict[str, object]:
        figures = {name: row.found and getattr(row.found, name) for name in ("gain", "low", "high", "pairs")}
        return figures | {"outcome": row.worth, "reason": row.why, "description": row.description}

    def groups(keep: int) -> list[dict[str, object]]:
        return [{"ids": row.keeps, **facts(row)} for row in worths if row.is_group and keep in row.keeps]

    return [
        {"id": row.keeps[0], **facts(row), "drop": row.drop, "together": groups(row.keeps[0])}
        for row in worths
        if not row.is_group
    ]


def _table(rows: list[KeepWorth]) -> list[str]:
    """A row's remark, if it has one, goes under it."""
    head, *table = study_summary.worth_table(rows)
    lines = ["".join(head) + "idea"]
    for row, cells in zip(rows, table, strict=True):
        lines.append("".join(cells) + one_line(row.description, 60))
        if row.remark:
            lines.append(" " * len(cells[0]) + row.remark)
    return [*lines, ""] if rows else []
