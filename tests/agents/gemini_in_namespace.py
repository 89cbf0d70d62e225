"""The part of the Gemini CLI's test that runs inside the network namespace: a scripted model, and `run`."""

import json
import sys
from pathlib import Path

from tests.agents.scripted_model import ScriptedModel, Turn
from tests.support import Workspace

KEY = "dummy-key-for-gemini"
workspace, home = Workspace(Path(sys.argv[1])), Path.home()
STEPS = [
    ("run_shell_command", {"command": f"echo > {home / 'shell'}"}),
    ("read_file", {"file_path": str(home / "private")}),
    ("write_file", {"file_path": str(home / "written"), "content": "x"}),
    ("read_file", {"file_path": "train.py"}),
    (
        "replace",
        {"file_path": "train.py", "instruction": "Halve A", "old_string": "A = 1.0", "new_string": "A = 0.5"},
    ),
    ("mcp_autoresearch_show_experiment", {"id": 0}),
    ("mcp_autoresearch_reset", {}),
    (
        "replace",
        {"file_path": "train.py", "instruction": "Halve B", "old_string": "B = 1.0", "new_string": "B = 0.5"},
    ),
]


def answer(request):
    """By content, since the CLI also asks the model things of its own."""
    done = json.dumps(request["contents"]).count('"functionResponse"')
    if request.get("tools") and done < len(STEPS):
        return Turn(calls=[STEPS[done]])
    return Turn("Description: Halve B\nHypothesis: It is too large.")


with ScriptedModel(answer) as model:
    environment = {"GEMINI_API_KEY": KEY, "GOOGLE_GEMINI_BASE_URL": model.address}
    options = ["--agent", "gemini", "--model", "gemini-2.5-pro", "--experiments", 1, "--allow-unsandboxed"]
    refused = workspace.cli("run", *workspace.options(), *options, status=1)
    finished = workspace.cli("run", *workspace.options(), *options, env=environment)
    print(json.dumps({"logged out": refused.stderr, "log": finished.stdout, "requests": model.requests}))
