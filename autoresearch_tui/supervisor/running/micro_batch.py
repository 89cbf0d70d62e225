"""An idea that ran out of memory gets a commit with half the micro-batch, before its agent is asked."""

from ...campaign.events import Amended
from ...campaign.state import MICRO_BATCH, Experiment
from ...campaign.storage.reader import CampaignReader
from ...script.constants import read_constants, rewrite
from ...script.edits import Files, script_of, with_script
from ..storage import commits

HALVINGS = 3  # each compiles afresh, and what fails at an eighth is mostly weights


def rows_to_halve(campaign: CampaignReader, idea: Experiment) -> int | None:
    """The micro-batch of an idea that has just crashed, if half of it may be all that the idea needs."""
    failed = [run for run in idea.runs if run.result and run.result.cause == "out of memory"]
    last = idea.runs[-1]
    # In a script of the user's own, the name could mean anything. The evaluator has its own batch.
    if campaign.state.settings.own_script or not last.result or "scoring" in last.result.phases:
        return None
    if last not in failed or len({run.commit for run in failed}) > HALVINGS:
        return None
    script = script_of(campaign.files_at(idea.code.commit))
    rows = constant.value if (constant := read_constants(script).get(MICRO_BATCH)) else None
    if type(rows) is not int or rows < 2:
        return None
    return None if commits.is_best(campaign, _with_rows(campaign, idea, rows // 2)) else rows


def halved(campaign: CampaignReader, idea: Experiment, rows: int) -> Amended:
    description = idea.description.removesuffix(_remark(rows)) + _remark(rows // 2)
    message = commits.message(idea.id, description, f"It ran out of memory with {MICRO_BATCH} = {rows}.")
    code = commits.commit(
        campaign, _with_rows(campaign, idea, rows // 2), message, campaign.state.base_of(idea)
    )
    return Amended(experiment=idea.id, why="memory", code=code, description=description)


def _with_rows(campaign: CampaignReader, idea: Experiment, rows: int) -> Files:
    files = campaign.files_at(idea.code.commit)
    return with_script(files, rewrite(script_of(files), {MICRO_BATCH: str(rows)}))


def _remark(rows: int) -> str:
    return f" ({MICRO_BATCH} {rows}, to fit in memory)"
