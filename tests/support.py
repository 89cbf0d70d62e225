"""A real workspace, driven through the real command line."""

import contextlib
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

from autoresearch_tui.campaign.storage.folder import folder_for
from autoresearch_tui.campaign.storage.reader import CampaignReader

REPOSITORY = Path(__file__).parent.parent
SHARED = REPOSITORY.parent / "shared"
AUTORESEARCH = [sys.executable, "-P", "-m", "autoresearch_tui"]
PYTHON = f"{shlex.quote(sys.executable)} -S"

# The score is A + B + C. With GATE set, the run waits until that file appears in the workspace.
SCRIPT = """\
import os
import time

A = 1.0
B = 1.0
C = 1.0
GATE = ""

for step in range(3):
    loss = A + B + C + 1 / (step + 1)
    print(f"step {step:05} ({step * 50:.1f}%) | loss: {loss:.6f} | tok/sec: 1,000", flush=True)
while GATE and not os.path.exists(GATE):
    time.sleep(0.01)
print("---")
print(f"val_bpb: {A + B + C:.6f}")
"""

# Takes the next idea from a list that the test owns. It repairs nothing: with no edit, a crash stands.
AGENT = """\
import fcntl, json, pathlib, sys

if "crashed and needs a repair" in sys.stdin.read():
    sys.exit(0)
with open(sys.argv[1], "r+") as file:
    fcntl.flock(file, fcntl.LOCK_EX)
    ideas = json.load(file)
    if not ideas:
        sys.exit("no ideas left")
    file.seek(0), file.truncate(), json.dump(ideas[1:], file)
old, new = ideas[0]
script = next(pathlib.Path().glob("**/train.py"))
script.write_text(script.read_text().replace(old, new, 1))
print("Thinking it over.")
print(new.splitlines()[0])
"""


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return found


def with_git_shim(folder, script):
    """The environment in which this shell script is run for git. It finds the real one in $REAL."""
    shim = folder / "bin/git"
    shim.parent.mkdir()
    shim.write_text(f"#!/bin/sh\nREAL={shutil.which('git')}\n{script}")
    shim.chmod(0o755)
    return {"PATH": f"{shim.parent}:{os.environ['PATH']}"}


class Workspace:
    tag = "test"

    def __init__(self, path):
        self.path = path
        self.children = []

    @classmethod
    def of(cls, path, files):
        """A repository with these files, by path, in one commit."""
        workspace = cls(path)
        workspace.write(files)
        workspace.git("init", "-q", "-b", "main")
        workspace.git("add", ".")
        workspace.git("commit", "-qm", "Start")
        return workspace

    def write(self, files):
        for name, content in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_bytes(content if isinstance(content, bytes) else content.encode())

    @classmethod
    def create(cls, path, script=SCRIPT):
        return cls.of(path, {"train.py": script, "program.md": "Lower the score.\n"})

    @property
    def folder(self):
        return folder_for(self.path, self.tag)

    @property
    def state(self):
        return CampaignReader(self.folder).state

    def git(self, *arguments):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@localhost"]
        return subprocess.check_output(["git", *identity, *arguments], cwd=self.path, text=True).strip()

    def options(self, *ideas):
        """Options of `run` for the script above. Each idea is (old text, new text); with none, the tuner."""
        options = ["--tag", self.tag, "--file", "train.py", "--train-command", f"{PYTHON} train.py"]
        if ideas:
            return [*options, *self.agent_options(*ideas)]
        script = self.path / "train.py"
        names = re.findall(r"^([A-E]) = [\d.]+$", script.read_text() if script.exists() else "", re.MULTILINE)
        return [*options, *(f"--tune={name}" for name in names)]

    def agent_options(self, *ideas):
        agent, listing = self.path.parent / "agent.py", self.path.parent / "ideas.json"
        agent.write_text(AGENT)
        listing.write_text(json.dumps(ideas))
        command = f"{PYTHON} {shlex.join([str(agent), str(listing)])}"
        return ["--agent", "command", "--agent-command", command, "--experiments", str(len(ideas))]

    def cli(self, *arguments, status=0, env=None):
        command = [*AUTORESEARCH, "-C", str(self.path), *map(str, arguments)]
        done = subprocess.run(
            command, capture_output=True, text=True, timeout=500, env=os.environ | (env or {})
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def json(self, *arguments):
        return json.loads(self.cli(*arguments, "--json").stdout)

    def start(self, *arguments, env=None):
        """`run` in the background; returns its process once the supervisor is up."""
        command = [*AUTORESEARCH, "-C", str(self.path), "run", *map(str, arguments)]
        child = subprocess.Popen(command, env=os.environ | (env or {}), start_new_session=True)
        self.children.append(child)
        wait_for(
            lambda: child.poll() is not None or (self.folder.journal.exists() and self.state.pid == child.pid)
        )
        return child

    def wait(self, condition, seconds=90):
        """Wait until condition(state) holds, and return that state."""
        campaign = CampaignReader(self.folder)

        def holds():
            campaign.refresh()
            with contextlib.suppress(IndexError):  # an experiment that does not exist yet
                return condition(campaign.state)

        wait_for(holds, seconds)
        return campaign.state

    def close(self):
        for child in self.children:
            child.kill()
            child.wait()
        for journal in self.path.glob("experiments/*/journal.jsonl"):
            with contextlib.suppress(Exception):
                campaign = CampaignReader(folder_for(self.path, journal.parent.name))
                if campaign.alive and campaign.state.pid != os.getpid():
                    os.kill(campaign.state.pid, signal.SIGTERM)
                    wait_for(lambda campaign=campaign: campaign.refresh() and not campaign.alive)
