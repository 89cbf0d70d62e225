"""`try`: the user's own idea, on top of the best."""

import sys
import time
from argparse import Namespace

import msgspec

from ...campaign.commands import SCRIPT_LIMIT, Edit
from ...campaign.state import Experiment, State
from ...campaign.storage.reader import CampaignReader
from ...campaign.user_edits import UserEdits, is_patch
from ...errors import UsageError, UserError
from ...files import expand_home
from ...script import edits
from ...summaries import summary
from ...supervisor.client import CampaignClient
from ...text import clean, one_line
from .. import output
from ..locate import require_folder
from ..output import print_result
from .control import NO_SUPERVISOR, send

DIFF_LINES = 40  # shown of the edit


def try_edit(parsed: Namespace) -> None:
    campaign = CampaignReader(require_folder(parsed))
    user = UserEdits(campaign)
    edit = msgspec.structs.replace(
        _edit(user, parsed.idea),
        description=one_line(parsed.message),
        awaited=parsed.wait,
        force=parsed.force,
    )
    reply = send(campaign, edit)
    assert reply.experiment is not None
    experiment = campaign.state.experiments[reply.experiment]
    lines = [_shortened(edits.diff(user.files, edit.files)), reply.message]
    if not (parsed.wait or campaign.alive):
        lines.append(NO_SUPERVISOR)
    print(clean("\n".join(lines)), file=sys.stderr if parsed.wait or parsed.json else sys.stdout, flush=True)
    if parsed.wait:
        _wait_for(campaign, experiment)
    if parsed.json:
        print_result(output.history_row(campaign.state, experiment))
    elif parsed.wait:
        print_result(output.experiment_text(campaign, experiment))


def _edit(user: UserEdits, words: list[str]) -> Edit:
    if not words:
        return user.on_disk()
    path = expand_home(words[0])
    if words == ["-"]:
        return user.of_patch("The patch", sys.stdin.buffer.read(10 * SCRIPT_LIMIT))
    if len(words) == 1 and len(words[0]) < 256 and path.exists() and not path.is_dir():
        with path.open("rb") as file:
            data = file.read(10 * SCRIPT_LIMIT)
        if is_patch(path.name, data):
            return user.of_patch(words[0], data)
        place, workspace = path.resolve(), user.git.workspace.resolve()
        return user.of_file(
            str(place.relative_to(workspace) if place.is_relative_to(workspace) else place), data
        )
    if other := next((word for word in words if "=" not in word), None):
        raise UsageError(
            f"{other!r} is neither NAME=VALUE nor a single file or patch. For an idea in words, use "
            "`autoresearch say --once TEXT`."
        )
    return user.of_values(words)


def _shortened(diff: str) -> str:
    lines = diff.splitlines()
    rest = [f"… and {len(lines) - DIFF_LINES:,} more lines"] if lines[DIFF_LINES:] else []
    return "\n".join([*lines[:DIFF_LINES], *rest])


def _wait_for(campaign: CampaignReader, experiment: Experiment) -> None:
    """It takes over from a supervisor that ends, such as another `try`'s, unless the user stopped that."""
    state, shown = campaign.state, ""
    while experiment.status == "pending":
        if experiment.id not in state.awaited:
            how = "".join(summary.running_state(state, campaign.alive)).rstrip(".")
            raise UserError(
                f"The campaign {how}. #{experiment.id} stays queued: `autoresearch run` carries on, "
                f"and `autoresearch abort {experiment.id}` drops it."
            )
        if not campaign.alive:
            CampaignClient(campaign.folder, campaign).work_unless_supervised()
        elif (now := _progress(state, experiment)) != shown:
            print(clean(shown := now), file=sys.stderr, flush=True)
        time.sleep(0.05)
        campaign.refresh()


def _progress(state: State, experiment: Experiment) -> str:
    if experiment.question:
        return (
            f"#{experiment.id} waits for `autoresearch approve {experiment.id}` or `reject {experiment.id}`."
        )
    if run := experiment.running:
        return f"#{experiment.id} is in its {summary.run_name(run)}."
    return f"#{experiment.id} waits for {'`autoresearch resume`' if state.pause else 'its turn'}."
