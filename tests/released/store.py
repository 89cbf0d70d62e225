"""Stores three campaigns made by a release, with what it printed about each, for test_released.py.

    python -m tests.released.store CHECKOUT FORMAT

CHECKOUT holds the release. Weights are left out, for their size.
"""

import json
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from tests.support import Workspace

HERE = Path(__file__).parent
SMALL = {"AUTORESEARCH_SCORE_TOKENS": "4096", "AUTORESEARCH_DEVICE": "cpu"}
PRINTED = "printed.json"


def write_text(workspace):
    lines = (f"Line {n} has {n % 7} sheep and {n * n} goats.\n\n" for n in range(10_000))
    (workspace.path / "text.txt").write_text("".join(lines))


def printed(workspace, env=None):
    """All that can be read of the campaign, by the command that prints it."""
    commands = ["history --json", "export", "export --patch"]
    for number in range(len(workspace.state.experiments)):
        commands += [f"show {number} --json", f"show {number} --diff", f"show {number} --transcript --json"]
    texts = {command: workspace.cli(*command.split(), env=env).stdout for command in commands}
    texts = {command: text.replace(str(workspace.path), ".") for command, text in texts.items()}
    return {command: json.loads(text) if "--json" in command else text for command, text in texts.items()}


def train(workspace, env):
    write_text(workspace)
    workspace.cli("run", "--tag", "test", "--data", "text.txt", "--budget", 2, "--experiments", 3, env=env)
    (workspace.path / "text.txt").unlink()


def fresh_workspace(path, release, env):
    path.mkdir()
    Workspace(path).cli("init", env=env)
    train(Workspace(path), env)


def clone(path, release, env):
    """Of a repository that has only the release's trainer, to keep it small."""
    shutil.copytree(release / "trainer", path / "trainer", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("program.md", ".gitignore"):
        shutil.copy(release / name, path)
    for command in (["init", "-qb", "main"], ["add", "."], ["commit", "-qm", "The release"]):
        Workspace(path).git(*command)
    train(Workspace(path), env)


def own_script(path, release, env):
    """With a keep that was reverted and restored, a message, and a question that is still open."""
    workspace = Workspace.create(path)
    options = ["--tag", "test", "--file", "train.py", "--train-command", "python3 -S train.py"]
    workspace.cli("run", *options, "--experiments", 12, env=env)
    keep = next(row["id"] for row in workspace.json("history")[1:] if row["status"] == "kept")
    for command in (["revert", keep, "--rewind"], ["undo"], ["say", "Leave C alone"]):
        workspace.cli(*command, env=env)
    workspace.cli("run", "--detach", "--experiments", 13, "--ask", "always", env=env)
    workspace.wait(lambda state: state.waiting())
    workspace.cli("stop", env=env)


def main(release, version):
    env = SMALL | {"PYTHONPATH": str(release)}
    for make in (fresh_workspace, clone, own_script):
        with tempfile.TemporaryDirectory() as folder:
            workspace = Workspace(Path(folder, "work"))
            make(workspace.path, release, env)
            Path(folder, PRINTED).write_text(json.dumps(printed(workspace, env)))
            subprocess.run(
                "git gc -q; rm -r .git/hooks .git/logs", shell=True, cwd=workspace.path, check=True
            )
            with tarfile.open(HERE / f"format-{version}-{make.__name__}.tar.gz", "w:gz") as archive:
                for name in (PRINTED, "work"):
                    archive.add(Path(folder, name), name, filter=without_bulk)


def without_bulk(member):
    return None if member.name.endswith((".safetensors", "__pycache__")) else member


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), sys.argv[2])
