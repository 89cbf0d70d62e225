"""`autoresearch run` with its defaults, stopped when the night ends. Its start is on the clock."""

import shlex
import subprocess
import sys
import time
from pathlib import Path

import msgspec

from autoresearch_tui.campaign import events
from autoresearch_tui.campaign.settings import TEMPLATE_SCRIPT
from autoresearch_tui.campaign.storage.folder import folder_for
from autoresearch_tui.campaign.storage.reader import CampaignReader
from autoresearch_tui.script.edits import script_of
from benchmarks.race import agent
from benchmarks.race.task import AUTORESEARCH, PYTHON, Night, Task

TAG = "race"


def campaign(task: Task, folder: Path, *options: str) -> Night:
    workspace = folder / "workspace"
    subprocess.run([*AUTORESEARCH, "init", workspace], check=True, stdout=subprocess.DEVNULL)
    (workspace / TEMPLATE_SCRIPT).write_text(task.baseline, encoding="utf-8")
    command = [*AUTORESEARCH, "-C", str(workspace), "run", f"--tag={TAG}", f"--budget={task.budget}"]
    began = time.time()
    with subprocess.Popen([*command, *options], stdout=sys.stderr) as supervisor:
        try:
            sys.exit(f"The campaign ended early, with status {supervisor.wait(task.seconds)}.")
        except subprocess.TimeoutExpired:
            pass
        finally:
            supervisor.terminate()
    reader = CampaignReader(folder_for(workspace, TAG))
    experiments, decode = reader.state.experiments, msgspec.json.Decoder(list[events.Event]).decode
    bests = [
        (event.at - began, script_of(reader.files_at(experiments[event.experiment].code.commit)))
        for line in reader.folder.journal.read_bytes().splitlines()
        for event in decode(line)
        if isinstance(event, events.Promoted)
    ]
    ends = [each.decided for each in experiments if each.kind == "idea" and each.decided]
    return Night(bests, ideas=sum(end <= began + task.seconds for end in ends))


def on_stream(task: Task, number: int, folder: Path) -> Night:
    plan, path = folder / "plan.json", folder_for(folder / "workspace", TAG).path
    plan.write_bytes(msgspec.json.encode(agent.Plan(task.stream(number), task.thinking, str(path))))
    command = shlex.join([*PYTHON, agent.__file__, str(plan)])
    night = campaign(task, folder, "--no-recipes", "--agent=command", f"--agent-command={command}")
    agent.check_offers(plan)
    return night


def default_agent(task: Task, number: int, folder: Path) -> Night:
    return campaign(task, folder)


def tuner_alone(task: Task, number: int, folder: Path) -> Night:
    return campaign(task, folder, "--no-recipes")
